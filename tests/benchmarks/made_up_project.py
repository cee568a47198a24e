"""Builds a repository that runs on a CPU, and the store that `tracker schedule` would have left for it.

Each suite has 100 cases of one operator. A day has 20 commits: one is run whole, and each of the others is
visited for the few cases of the function that it edits, or edits the README. Every 20th commit changes its
cases' speed. The times are made up; the environment and the details are those of a real attempt.
"""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from tracker.footprints.known import Footprints
from tracker.footprints.recorder import FootprintRecorder
from tracker.footprints.setting import Setting
from tracker.measure.run import Selection
from tracker.model.facts import HOST_CLOCK, Attempt, Measurement, Outcome, Plan, Purpose
from tracker.model.footprints import AT_IMPORT, body_entry, code_entry
from tracker.model.records import ChangeConfirmed, CommitVisited, FootprintsTaken
from tracker.model.work import Case, Listing
from tracker.nightly.backlog import round_record
from tracker.project.commits import record_commits
from tracker.project.project import Project
from tracker.project.revision import revision_at

TARGET, SHAPES, FUNCTIONS, COMMITS_A_DAY = "cpu", 100, 10, 20
PROCESSES, SAMPLES, FLAKY_CASES = 3, 31, 20
SUITE = """\
import torch

from ops import op{0:03d} as op
from tracker import Workload, benchmark


@benchmark(grid={{"dtype": [torch.bfloat16], "n": list(range({1}))}})
def kernel{0:03d}(device, dtype, n):
    x, step = torch.ones(n + 1, dtype=dtype), getattr(op, f"step{{n % {2}}}")
    return Workload(run=lambda: step(x))
"""


def case_name(operator, shape):
    return f"kernel{operator:03d}[dtype=bf16,n={shape}]"


def operator_text(edits):
    """`edits` has a number for each function."""
    body = "".join(f"    x = x + {line}\n" for line in range(5))
    functions = [
        f"def step{n}(x):\n    unused = {edit}\n{body}    return x\n" for n, edit in enumerate(edits)
    ]
    return "\n\n".join(functions)


def edit_at(position, operators):
    """The operator and the function. None for the README."""
    if position % 5 == 2:
        return None
    random = np.random.default_rng(position)
    return int(random.integers(operators)), int(random.integers(FUNCTIONS))


def git(root, *arguments, text=None):
    done = subprocess.run(
        ["git", *arguments], cwd=root, input=text, capture_output=True, text=True, check=True
    )
    return done.stdout.split()


def write_repository(root, operators, commits):
    """Returns the trunk. The branches `docs` and `edit` each add a commit to it."""
    edits, stream = np.zeros((operators, FUNCTIONS), int), []

    def add_commit(branch, position, files):
        when = int(time.time() - (commits - position) * 86_400 / COMMITS_A_DAY)
        subject = f"Change {position}"
        stream.append(f"commit refs/heads/{branch}\ncommitter A <a@example.invalid> {when} +0000")
        stream.append(f"data {len(subject)}\n{subject}")
        if branch != "main":
            stream.append("from refs/heads/main")
        for path, text in files.items():
            stream.append(f"M 644 inline {path}\ndata {len(text)}\n{text}")

    files = {"tracker.toml": 'suites = ["suites"]\n', "README.md": "Operators.\n", "ops/__init__.py": ""}
    for operator in range(operators):
        files[f"ops/op{operator:03d}.py"] = operator_text(edits[operator])
        files[f"suites/suite{operator:03d}.py"] = SUITE.format(operator, SHAPES, FUNCTIONS)
    add_commit("main", 0, files)
    for position in range(1, commits):
        if edit := edit_at(position, operators):
            edits[edit] = position
            add_commit("main", position, {f"ops/op{edit[0]:03d}.py": operator_text(edits[edit[0]])})
        else:
            add_commit("main", position, {"README.md": f"Operators, {position}.\n"})
    add_commit("docs", commits, {"README.md": "Quick operators.\n"})
    edits[0, 0] = commits
    add_commit("edit", commits, {"ops/op000.py": operator_text(edits[0])})
    git(root, "init", "-q", "-b", "main")
    git(root, "fast-import", "--quiet", text="\n".join(stream) + "\n")
    git(root, "checkout", "-q", "main")
    return git(root, "rev-list", "--reverse", "main")


def real_attempt(root):
    store = str(root.parent / "one-case")
    command = ["run", "-k", case_name(0, 0), "--target", TARGET, "--processes", "1", "--store", store]
    subprocess.run([sys.executable, "-m", "tracker", *command], cwd=root, check=True, capture_output=True)
    return Project.open(store, root).store.attempts()[0]


class Nights:
    def __init__(self, root, operators, trunk):
        self._project, self._trunk, self._operators = Project.open(folder=root), trunk, operators
        self._store, self._like = self._project.store, real_attempt(root)
        self._random = np.random.default_rng(0)
        self._levels = np.exp(self._random.uniform(-11, -6, (operators, SHAPES)))
        self._every = [(operator, shape) for operator in range(operators) for shape in range(SHAPES)]
        self._flaky = set(self._every[:: len(self._every) // FLAKY_CASES][1:])

    def store_all(self):
        """The last day's files are left as they were written."""
        record_commits(self._project, self._trunk)
        footprints = self._take_footprints()
        for position in range(len(self._trunk)):
            if position == len(self._trunk) - COMMITS_A_DAY:
                self._store.compact()
            self._store_commit(position, footprints)

    def _take_footprints(self):
        revision, listing = revision_at(self._project, self._trunk[0]), Listing()
        recorder = FootprintRecorder(Footprints(self._project, is_local=True), "first")
        for operator, shape in self._every:
            file, source = f"suites/suite{operator:03d}.py", f"ops/op{operator:03d}.py"
            listing.cases.append(Case(case_name(operator, shape), file, file=file))
            imports = [body_entry(path, AT_IMPORT) for path in ("ops/__init__.py", source)]
            listing.suite_footprints[file] = frozenset([code_entry(file), *imports])
            footprint = frozenset([body_entry(source, f"step{shape % FUNCTIONS}")])
            recorder.note_case(revision, TARGET, case_name(operator, shape), footprint)
        listing.files = list(listing.suite_footprints)
        recorder.note_listing(revision, TARGET, listing, is_trusted=True)
        recorder.write(revision, [self._like])
        return self._store.records(FootprintsTaken)[0]

    def _store_commit(self, position, footprints):
        commit, previous = self._trunk[position], self._trunk[position - 1]
        run = f"night-{position // COMMITS_A_DAY}"
        started = time.time() - (len(self._trunk) - position) * 86_400 / COMMITS_A_DAY
        records, touched, tables = [], [], {}
        if position % COMMITS_A_DAY == 0:
            records.append(round_record(run, Selection(processes=PROCESSES)))
        if position and (edit := edit_at(position, self._operators)):
            touched = [(edit[0], shape) for shape in range(edit[1], SHAPES, FUNCTIONS)]
            file = f"suites/suite{edit[0]:03d}.py"
            tables = {file: footprints.tables[file]}
        if position % COMMITS_A_DAY == 14:
            bisect = {"run": run, "commit": previous, "target": TARGET, "started": started}
            self._store.add_attempts(self._attempts(touched, bisect | {"purpose": Purpose.BISECT}))
            records += self._change_speed(touched, commit, previous, 0.7 if position % 3 == 0 else 1.4)
        is_whole = position == 0 or position % COMMITS_A_DAY == 15
        if is_whole:
            touched, tables = self._every, footprints.tables
        names = [case_name(*case) for case in touched]
        if not is_whole:
            untouched = len(self._every) - len(names)
            records.append(CommitVisited(TARGET, run, commit, previous, names, untouched, False))
        if touched:
            records.append(replace(footprints, run=run, commit=commit, tables=tables))
            place = {"run": run, "commit": commit, "target": TARGET, "started": started}
            suites = [f"suite{operator:03d}" for operator, _ in touched]
            self._store.add_plans([Plan(cases=names, suites=suites, complete=is_whole, **place)])
            self._store.add_attempts(self._attempts(touched, place))
        self._store.add_records(records)

    def _change_speed(self, cases, commit, previous, factor):
        for case in cases:
            self._levels[case] *= factor
            for metric in ("time", "wall_time") if factor > 1 else ():
                yield ChangeConfirmed(commit, previous, case_name(*case), TARGET, metric)

    def _attempts(self, cases, place):
        like, random = self._like, self._random
        for case in cases:
            about = {
                "case": case_name(*case),
                "suite": f"suite{case[0]:03d}",
                "environment": like.environment,
            }
            if case in self._flaky and random.random() < 0.2:
                yield Attempt(outcome=Outcome.CRASHED, message="SIGSEGV", process="p", **about, **place)
            levels = self._levels[case] * random.normal(1, 0.004, (PROCESSES, 1))
            for samples in np.round(levels * random.normal(1, 0.01, (PROCESSES, SAMPLES)), 9).tolist():
                value = sorted(samples)[SAMPLES // 2]
                measured = [
                    Measurement("time", value, "s", timer=like.measurements[0].timer, samples=samples),
                    Measurement("wall_time", value + 1e-5, "s", timer=HOST_CLOCK),
                    Measurement("compile_time", 0.01, "s", timer="warm"),
                    Measurement("peak_memory", 4096.0 * (case[1] + 1), "B"),
                ]
                seed = str(random.integers(2**31))
                details = {**like.details, "seed": seed, "outputs": f"{hash(case):x}"}
                facts = {"process": seed[:3], "duration": 0.05, "details": details}
                yield Attempt(outcome=Outcome.PASSED, measurements=measured, **facts, **about, **place)


def build(root, operators, commits):
    root.mkdir(parents=True)
    Nights(root, operators, write_repository(root, operators, commits)).store_all()


def adopt_footprints(root, store):
    """They hold only for the code and the packages that took them. Without them, every case would run."""
    project = Project.open(store, root)
    taken = project.store.records(FootprintsTaken)
    digest = Setting(revision_at(project, taken[0].commit), TARGET, is_local=True).digest
    project.store.add_records(replace(record, setting=digest) for record in taken if record.setting != digest)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["build", root, operators, commits]:
            build(Path(root), int(operators), int(commits))
        case ["adopt", root, store]:
            adopt_footprints(Path(root), store)
