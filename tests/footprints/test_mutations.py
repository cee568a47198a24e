"""No edit changes what a case computes without that case being run.

TRACKER_TEST_LIBRARIES=50 makes 5,000 edits.
"""

import json
import os
import random
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest

from tests.conftest import WITHOUT_RAY, importing_from
from tests.footprints.edits import EDITS, HARMLESS
from tests.footprints.libraries import OUTSIDE, write_library
from tracker.footprints.choice import choose, reconsider
from tracker.footprints.known import Footprints
from tracker.measure.listing import _list_here
from tracker.project.project import Project
from tracker.project.revision import revision_at, working_tree

LIBRARIES, EDITS_EACH = int(os.environ.get("TRACKER_TEST_LIBRARIES", 2)), 100


def behaviours(root, installed):
    command = [sys.executable, "-BSE", Path(__file__).with_name("oracle.py"), installed]
    return json.loads(subprocess.run(command, cwd=root, capture_output=True, check=True).stdout)


def write_changes(root, old, new):
    for path in old.keys() - new.keys():
        (root / path).unlink()
    for path in new:
        if new[path] != old.get(path):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(new[path])
    subprocess.run(
        ["find", ".", "-type", "d", "-empty", "-not", "-path", "./.*", "-delete"], cwd=root, check=True
    )


def changed_cases(near, before, after):
    """A script that dies is another matter: it must be started, and then its death is seen."""
    changed = set()
    for file, (_, old) in before.items():
        ending, new = after[file]
        new = new + [None] * len(old) * (ending == "ended" or file.startswith("suites/"))
        cases = near.tables[file].table.cases
        changed |= {case.name for case, was, now in zip(cases, old, new, strict=False) if was != now}
    return changed


@pytest.mark.parametrize("seed", range(LIBRARIES))
def test_no_changed_case_is_skipped_and_most_others_are(seed, subject, tmp_path, monkeypatch):
    chance, installed = random.Random(seed), tmp_path / "site-packages"
    installed.mkdir()
    (installed / "outside.py").write_text(textwrap.dedent(OUTSIDE))
    subject.env |= WITHOUT_RAY | importing_from(installed) | {"TEST_WITH_TRITON": "1"}
    files = write_library(chance)
    if "lib/compiled.py" in files:
        subject.env["PYTHONPATH"] = str(installed)
    for name in ("PYTHONPATH", "TEST_WITH_TRITON", "TRACKER_CACHE"):
        monkeypatch.setenv(name, subject.env[name])
    write_changes(subject.root, {}, files)
    commit = subject.commit()
    subject.tracker("run", "--processes", 1, "--target", "cpu")
    project = Project.open(folder=subject.root)
    base = revision_at(project, commit)
    near = Footprints(project, is_local=True).near(base, "cpu")
    before, tally = behaviours(subject.root, installed), Counter()
    every = {case.name for stored in near.tables.values() for case in stored.table.cases}
    assert len(every) == 17 == sum(len(cases) for _, cases in before.values())

    for _ in range(EDITS_EACH):
        edit, edited = chance.choice(EDITS), dict(files)
        edit(edited, chance)
        write_changes(subject.root, files, edited)
        after, head = behaviours(subject.root, installed), working_tree(project)
        changed, choice = changed_cases(near, before, after), choose(near, head)
        if changed & choice.untouched.keys():  # a script that runs anyway may yet show it
            reconsider(choice, near, head, _list_here(head, ["cpu"]))
            tally["reconsidered"] += 1
        said = edit.__name__, set(files.items()) ^ set(edited.items())
        assert not changed & choice.untouched.keys(), said
        assert not {file for file in before if before[file][0] != after[file][0]} & choice.spared.files, said
        assert choice.spares_everything or edit not in HARMLESS, said
        tally.update(changed=len(changed), others=len(every - changed), skipped=len(choice.untouched))
        write_changes(subject.root, edited, files)
    print(dict(tally))
    assert tally["changed"] and tally["skipped"] > tally["others"] / 2
