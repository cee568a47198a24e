"""What `tracker init` makes of the benchmark files that it found: their settings, and its closing report."""

import json
import re
import textwrap
from collections.abc import Sequence

from tracker.project.find_scripts import FoundFile, FoundScripts, Obstacle, patterns_for
from tracker.units import counted

_TABLES = {"python": "benchmarks", "pytest": "tests"}
_KINDS = {"python": "benchmark script", "pytest": "pytest file"}
_LONGEST_LINE = 90
_WANTS_ARGS = (Obstacle.ARGUMENTS, Obstacle.PROCESSES)
_REASONS = {
    Obstacle.ARGUMENTS: (
        "Requires arguments.",
        "Fill in `args` in its table in tracker.toml, and take away the table's `#` marks.",
    ),
    Obstacle.PROCESSES: (
        "May time in other Python processes, whose calls are not seen.",
        "Give it `args` that keep it in one, in its table in tracker.toml, and take away the `#` marks.",
    ),
    Obstacle.GPUS: (
        "Starts a process group, for several GPUs, and a case gets one GPU.",
        "If it runs on one, add it to `files`. Otherwise run it yourself, and `tracker import` its results.",
    ),
    Obstacle.INLINE: (
        "Times a loop inline, so there is no call to measure.",
        "Hand the loop's body to `do_bench`, or to a function of yours that `timers` names.",
    ),
    Obstacle.TUNER: (
        "Times only to choose among candidates, or to calibrate.",
        "Time the winner too, and add the file to `files`.",
    ),
    Obstacle.LIBRARY: (
        "Is a module of the library, which other files import.",
        "If its main block is a benchmark that you want, add it to `files`.",
    ),
    Obstacle.LOADED: (
        "Defines a benchmark's class, and does not run it.",
        "Track the script that does, with `args` that choose it.",
    ),
    Obstacle.LAUNCHER: (
        "Times nothing itself, and starts other Python processes.",
        "Track the script that those run, with their `args`.",
    ),
    Obstacle.UNIT_TESTS: (
        "Reaches a timer, but looks like unit tests.",
        'If they are benchmarks, add the file to a table with `runner = "pytest"`.',
    ),
    Obstacle.NO_TIMER: (
        "No timer was found in it.",
        "If it has one, name that under `timers`, and add the file to `files`. "
        "If it writes a result file, run it under [commands].",
    ),
    Obstacle.SYNTAX: ("Cannot be parsed by this Python.", "Mend it, or add it to `files` if another can."),
}


def script_tables(found: FoundScripts) -> str:
    """The end of tracker.toml. A script that needs `args` gets a table in comments."""
    text = ""
    for runner, table in _TABLES.items():
        if files := found.tracked_by(runner):
            text += "\n" + _table(table, files, found)
    for file in found.files:
        if file.obstacle in _WANTS_ARGS:
            name = re.sub(r"[^A-Za-z0-9]+", "_", file.path.removesuffix(".py"))
            table = _table(name, [file], found)
            table += f"args = [{toml_value(_example_args(file))}]   # one list for each run\n"
            text += "\n" + textwrap.indent(table, "# ")
    return text


def _table(name: str, files: Sequence[FoundFile], found: FoundScripts) -> str:
    text = f"[scripts.{name}]\n"
    if files[0].runner != "python":
        text += f"runner = {toml_value(files[0].runner)}\n"
    text += f"files = {toml_value(patterns_for([file.path for file in files], found.every_path))}\n"
    timers = sorted({timer for file in files for timer in file.timing.timers})
    if timers:
        text += f"timers = {toml_value(timers)}\n"
    return text


def _example_args(file: FoundFile) -> list[str]:
    words = []
    for name in file.timing.required:
        words += [name, "VALUE"] if name.startswith("-") else [name]
    return words or ["ARGUMENT"]


def toml_value(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False, indent=4 if len(str(value)) > _LONGEST_LINE else None)


def closing_report(found: FoundScripts) -> list[str]:
    """Lines that account for every benchmark file."""
    lines = []
    for runner, kind in _KINDS.items():
        if files := found.tracked_by(runner):
            lines.append(f"Found {counted(len(files), kind)} to track:")
            lines += [f"  {file.path}" for file in files]
    if found.suites:
        lines.append(f"Found {counted(len(found.suites), 'suite')} to track:")
        lines += [f"  {path}" for path in found.suites]
    if left_out := [file for file in found.files if file.obstacle]:
        lines.append(f"Left out {counted(len(left_out), 'file')}:")
    for obstacle, (reason, remedy) in _REASONS.items():
        if files := [file for file in left_out if file.obstacle is obstacle]:
            lines.append(f"  {reason} {remedy}")
            lines += [f"    {file.path}{_needs(file)}" for file in files]
    if found.files and not found.tracks_any:
        lines.append("None of the benchmark files that were found can be tracked as it is.")
    else:
        lines.append("Next: `tracker list` shows the cases, and `tracker run` measures them.")
        lines.append("Commit what was written, so that results join the history.")
    return lines


def _needs(file: FoundFile) -> str:
    return f" ({', '.join(file.timing.required)})" if file.obstacle is Obstacle.ARGUMENTS else ""
