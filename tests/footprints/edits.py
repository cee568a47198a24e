"""Edits of a library's files. Each takes the files by path, and changes them in place."""

import ast
import re


def _python_files(files):
    return sorted(path for path in files if path.endswith(".py"))


def _modules(files):
    return [path for path in _python_files(files) if path.startswith("lib/") and "def " in files[path]]


def _rewriting(change):
    """`change` gets one of the library's modules as a tree, and one of its functions."""

    def edit(files, random):
        path = random.choice(_modules(files))
        tree = ast.parse(files[path])
        change(tree, random.choice([n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef)]), random)
        files[path] = ast.unparse(ast.fix_missing_locations(tree)) + "\n"

    edit.__name__ = change.__name__
    return edit


def _parsed(text):
    return ast.parse(text).body


def number(files, random):
    """In a body, a default, a decorator, a constant, a class, a benchmark, data or prose."""
    places = [(path, found) for path in sorted(files) for found in re.finditer(r"\b\d+\b", files[path])]
    path, found = random.choice(places)
    files[path] = f"{files[path][: found.start()]}{int(found[0]) + 1}{files[path][found.end() :]}"


def comment(files, random):
    path = random.choice(_python_files(files))
    lines = files[path].splitlines(keepends=True)
    lines.insert(random.randint(0, len(lines)), random.choice(["# A remark.\n", "\n\n"]))
    files[path] = "".join(lines)


@_rewriting
def docstring(tree, function, random):
    function.body[:0] = _parsed('"Does its job."')


@_rewriting
def order(tree, function, random):
    """Of definitions, imports and constants."""
    body = random.choice(
        [node for node in ast.walk(tree) if isinstance(node, ast.Module | ast.ClassDef)]
    ).body
    body.insert(random.randrange(len(body)), body.pop(random.randrange(len(body))))


@_rewriting
def new_function(tree, function, random):
    name = random.choice(["brand_new", "abs", "extra", "sum", "apply", "first", "len", "__getattr__"])
    header = random.choice(["x", "x", "x: int", "x: Unknown", "x=unknown"])
    tree.body.insert(random.randint(0, len(tree.body)), *_parsed(f"def {name}({header}): return 1"))


@_rewriting
def new_method(tree, function, random):
    name = random.choice(["forward", "__call__", "work_out", "__init__"])
    for node in random.sample(list(ast.walk(tree)), len(list(ast.walk(tree)))):
        if isinstance(node, ast.ClassDef):
            node.body += _parsed(f"def {name}(self, x=0): return 1")
            return


@_rewriting
def deleted_function(tree, function, random):
    for node in ast.walk(tree):
        if function in getattr(node, "body", ()) if isinstance(getattr(node, "body", None), list) else False:
            node.body[node.body.index(function)] = ast.Pass()
            node.body = [kept for kept in node.body if not isinstance(kept, ast.Pass)] or [ast.Pass()]


@_rewriting
def renamed_function(tree, function, random):
    function.name += "_renamed"


@_rewriting
def decorator(tree, function, random):
    if function.decorator_list:
        function.decorator_list.pop()
    else:
        text = random.choice(["staticmethod", "property", "functools.cache", "(lambda f: lambda *a: 0)"])
        function.decorator_list.append(_parsed(text)[0].value)


@_rewriting
def parameter(tree, function, random):
    function.args.args.append(ast.arg("more"))
    if function.args.defaults or random.random() < 0.5:
        function.args.defaults.append(ast.Constant(None))


@_rewriting
def statement(tree, function, random):
    texts = [
        "yield",
        "raise ValueError",
        "return 0",
        "nonlocal nowhere",
        "unread = 1",
        "global LAST; LAST = 0",
    ]
    text = random.choice([*texts, "from lib import settings; settings.LEVEL = 0"])
    has_kernels = re.search(
        r"triton\.jit|outside\.Kernel", ast.unparse(tree)
    )  # which cannot set Python's state
    function.body[:0] = _parsed("return 0" if has_kernels and "settings" in text else text)


@_rewriting
def side_effect_at_import(tree, function, random):
    tree.body += _parsed(random.choice(["from lib import settings; settings.LEVEL = 0", "import missing"]))


def exports(files, random):
    module = random.choice(_modules(files)).removeprefix("lib/").removesuffix(".py")
    files["lib/__init__.py"] += random.choice(
        [f"from lib.{module} import *\n", f"from lib import {module} as fast\n"]
    )


def syntax_error(files, random):
    files[random.choice(_python_files(files))] += "def broken(:\n"


def new_file(files, random):
    folders = sorted({path.rpartition("/")[0] for path in files if "shapes" in path})
    package = random.choice(_modules(files)).removesuffix(".py")
    paths = ["lib/fast.py", "lib/fast/__init__.py", "lib/unheard_of.py", "docs/more.md", "tests/test_more.py"]
    paths += [
        "outside.py",
        "scripts/_notes.py",
        f"{package}/__init__.py",
        *(f"lib/tuned{x}.json" for x in range(8)),
    ]
    files[random.choice(paths + [f"{folder}/two.txt" for folder in folders] * 3)] = "SPEED = 1\n"


def deleted_file(files, random):
    del files[random.choice(sorted(files.keys() - {"tracker.toml"}))]


HARMLESS = comment, docstring
EDITS = [
    *[number] * 12,
    *HARMLESS,
    *[order, new_function, statement, new_file] * 2,
    *(new_method, deleted_function, renamed_function, decorator, parameter),
    *(side_effect_at_import, exports, syntax_error, deleted_file),
]
