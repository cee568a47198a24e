"""Records the history that `tracker demo` shows, in two steps.

    python examples/kernel_library/record_demo.py record STORE    # on a GPU host
    python examples/kernel_library/record_demo.py pack STORE      # into dashboards/recording/

Packing keeps every figure and sample. It only renames hosts, GPUs and folders.
"""

import argparse
import logging
import re
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from make_history import add_demo_suite, write_history

from tracker.bundled import bundled_folder
from tracker.measure.session import open_session
from tracker.measure.target_choice import choose_targets
from tracker.model.work import WorkItem
from tracker.project.project import Project
from tracker.project.revision import revision_at
from tracker.store import Store

SIZE_LIMIT = 1_000_000
COMMITS = 33
EVERY_SHAPE = ("matmul", "rms_norm_by_width")  # the others are measured on their quick shapes only
# Measured in more processes at the commit and its parent, as `tracker schedule` would to confirm them.
CONFIRMED = {
    "worse-tile": "matmul",
    "more-work": "equilibrium",
    "speed-up": "softmax",
    "lost-fusion": "bias_gelu",
}
CONFIRMING_PROCESSES = 4
NEUTRAL_NAMES = {"host": "gpu-host", "node": "node", "gpu_id": "GPU"}
FOLDERS = re.compile(r"(?:/[\w.@+-]+)*/(?=tinykernels/|benchmarks/|tracker/|torch/|triton/|python3\.\d+/)")
OTHER_FOLDERS = re.compile(r"(?<![\w.])/(?:tmp|root|home|work\w*|mnt|opt|var)(?:/[\w.@+-]+)*/")


def record(store, target, every_shape):
    with tempfile.TemporaryDirectory() as folder:
        write_history(Path(folder))
        suites = add_demo_suite(Path(folder))
        project = Project.open(str(store.resolve()), Path(folder))
        git = project.require_repository("Recording")
        commits = [commit.id for commit in git.first_parents(git.resolve("main"), limit=COMMITS)]
        repeated = {(git.resolve(tag + up), name) for tag, name in CONFIRMED.items() for up in ("", "^")}
        repeated |= {(commit, "axpy") for commit in commits[commits.index(git.resolve("flaky")) :]}
        with open_session(project, address=None) as session:
            revisions = [revision_at(project, commit, suites) for commit in commits]
            [target] = choose_targets(session, [target], revisions[-1])
            cases = []
            for commit, revision in zip(commits, revisions, strict=True):
                [listing] = session.list_cases(target, [revision])
                chosen = [
                    c for c in listing.cases if every_shape or c.quick or c.name.startswith(EVERY_SHAPE)
                ]
                cases = chosen or cases  # a broken build loses the cases of the commit before it
                processes = {
                    case.name: CONFIRMING_PROCESSES if (commit, case.name.split("[")[0]) in repeated else 1
                    for case in cases
                }
                session.plan(target, revision, cases, complete=not listing.problems)
                session.spread(
                    target,
                    cases,
                    lambda device, batch, revision=revision, processes=processes: device.measure(
                        [WorkItem(revision, case, processes[case.name]) for case in batch]
                    ),
                )
    if session.interrupted:
        sys.exit(f"Interrupted. {store} holds what was measured.")
    print(f"Recorded {len(commits)} commits in {store}.")


def pack(store, destination):
    recorded = Store(str(store))
    attempts = recorded.attempts(samples=True)
    if not attempts:
        sys.exit(f"{store} holds no attempts.")
    names = {}
    for key, stem in NEUTRAL_NAMES.items():
        found = dict.fromkeys(attempt.environment.get(key) for attempt in attempts)
        names[key] = {name: f"{stem}-{number}" for number, name in enumerate(filter(None, found), 1)}

    def neutral(text):
        text = OTHER_FOLDERS.sub("", FOLDERS.sub("", text))
        for renamed in names.values():
            for name, new in renamed.items():
                text = re.sub(rf"\b{re.escape(name)}\b", new, text) if len(name) > 3 else text
        return text

    def neutral_attempt(attempt):
        return replace(
            attempt,
            message=neutral(attempt.message),
            log=neutral(attempt.log),
            environment={
                key: names.get(key, {}).get(value) or neutral(value)
                for key, value in attempt.environment.items()
            },
            details={key: neutral(value) for key, value in attempt.details.items()},
        )

    with tempfile.TemporaryDirectory() as folder:
        packed = Store(folder)
        packed.add_attempts(map(neutral_attempt, attempts))
        # A recording that was cut short ends at its last measured commit.
        measured = {attempt.commit for attempt in attempts}
        packed.add_plans(plan for plan in recorded.plans() if plan.commit in measured)
        packed.add_commits(commit for commit in recorded.commits().values() if commit.id in measured)
        packed.add_record_rows(recorded.record_rows())
        packed.compact()
        size = sum(path.stat().st_size for path in Path(folder).rglob("*.parquet"))
        if size >= SIZE_LIMIT:
            sys.exit(f"The recording takes {size:,} bytes, and the limit is {SIZE_LIMIT:,}.")
        for old in destination.glob("*/*.parquet"):
            old.unlink()
        shutil.copytree(folder, destination, dirs_exist_ok=True)
    destination.chmod(0o755)
    print(f"Packed {len(attempts):,} attempts into {destination}: {size:,} bytes.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    steps = parser.add_subparsers(dest="step", required=True)
    recording = steps.add_parser("record", help="measure the example's history")
    recording.add_argument("store", type=Path)
    recording.add_argument("--target", default="h100")
    recording.add_argument("--every-shape", action="store_true", help="54 cases, not 26")
    packing = steps.add_parser("pack", help="compact a recording and rename what is private")
    packing.add_argument("store", type=Path)
    packing.add_argument("--into", type=Path, default=bundled_folder("dashboards") / "recording")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logging.getLogger("tracker").setLevel(logging.INFO)
    if arguments.step == "record":
        record(arguments.store, arguments.target, arguments.every_shape)
    else:
        pack(arguments.store, arguments.into)


if __name__ == "__main__":
    main()
