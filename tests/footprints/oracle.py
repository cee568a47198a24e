"""Prints what each case of the library in this folder computes. It shares no code with the tracker.

Torch, Triton and the tracker are stand-ins here, under which every function runs as Python.
"""

import json
import os
import runpy
import sys
import types

CALLS = 8


def behaviour(call):
    try:
        results = [call() for _ in range(CALLS)]
    except Exception as error:
        return type(error).__name__
    return [result if isinstance(result, int | None) else type(result).__name__ for result in results]


def run(path, only=None):
    """In a new process: a script whole, or one case of a suite."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        with os.fdopen(reading) as pipe:
            return json.load(pipe)
    found, declared = [], {}

    def benchmark():
        return lambda function: declared.setdefault(function.__name__, function)

    stand_ins = {
        "torch": {"compile": lambda **_: lambda function: function},
        "triton": {"jit": lambda function: function},
        "triton.testing": {"do_bench": lambda call: found.append(behaviour(call))},
        "tracker": {"benchmark": benchmark, "Workload": lambda call: call},
    }
    for name, members in stand_ins.items():
        sys.modules[name] = module = types.ModuleType(name)
        vars(module).update(members)
    ending = "ended"
    try:
        names = runpy.run_path(path)
        found += [behaviour(declared[only](None))] if only else list(declared)
        del names
    except Exception as error:
        ending = type(error).__name__
    os.write(writing, json.dumps([ending, found]).encode())
    os._exit(0)


def main():
    os.environ["ORACLE"] = "1"
    sys.path[:0] = [os.getcwd(), sys.argv[1]]  # noqa: PTH109 (pathlib is slow to import)
    files = {path: run(path) for path in ("scripts/flat.py", "scripts/nested.py", "suites/suite.py")}
    files["suites/suite.py"][1] = [run("suites/suite.py", name) for name in files["suites/suite.py"][1]]
    print(json.dumps(files))


if __name__ == "__main__":
    main()
