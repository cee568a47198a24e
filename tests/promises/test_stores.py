"""Every store under `stores/` was written by a released format version, and must always open, whole.

Beside each lie its rows, as that version read them. The `h100` attempts were measured on an H100, on the
example library. The imported ones, on the target `lab`, are made up.
"""

import gzip
import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from tests.promises.json_keys import KEYS, objects_at
from tracker.store import Store
from tracker.store.schema import FORMAT_VERSION

STORES = Path(__file__).with_name("stores")
FOLDERS = sorted(path for path in STORES.iterdir() if path.is_dir())


def rows_of(store):
    tables = {
        "attempts": sorted(store.attempts(samples=True), key=lambda attempt: (attempt.run, attempt.number)),
        "plans": sorted(store.plans(), key=lambda plan: (plan.run, plan.commit, plan.target)),
        "commits": store.commits().values(),
        "records": store.record_rows(),
    }
    return json.loads(
        json.dumps({name: list(map(asdict, rows)) for name, rows in tables.items()}, default=list)
    )


def cut_to(found, then):
    """Less the fields that were added since."""
    if isinstance(then, dict):
        return {key: cut_to(found[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [cut_to(*pair) for pair in zip(found, then, strict=True)]
    return found


def test_this_format_has_a_store():
    assert STORES / f"format-{FORMAT_VERSION}" in FOLDERS


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)
def test_every_row_reads_as_it_was_written_and_survives_compaction(folder, tmp_path):
    then = json.loads(gzip.decompress(folder.with_suffix(".json.gz").read_bytes()))
    store = Store(str(shutil.copytree(folder, tmp_path / "store")))
    assert cut_to(rows_of(store), then) == then
    assert store.compact().merged
    assert cut_to(rows_of(Store(store.location)), then) == then
    assert not store.damaged


def test_the_first_format_still_tells_its_story(subject):
    shutil.copytree(STORES / "format-1", subject.root / ".tracker")
    tile, crash = "a72c215", "624a677"
    said = {
        "regressions": subject.json("regressions"),
        "changes": subject.json("changes"),
        "flaky": subject.json("flaky"),
        "show": subject.json("show", crash),
        "compare": subject.json("compare", "090918d", crash, "--stored", code=1),
    }
    incidents = {found["first_bad"][:7]: found for found in said["regressions"]["incidents"]}
    states = {commit: found["state"] for commit, found in incidents.items()}
    assert states == {tile: "accepted", crash: "fixed", "v18": "open"}
    assert [(made["author"], made["reason"]) for made in incidents[tile]["decisions"]] == [("Test", "Wanted")]
    assert [(found["case"], found["quarantined"]) for found in said["flaky"]["cases"]] == [("test_sum", True)]
    assert [failure["class"] for failure in said["compare"]["failures"]] == ["new"]
    assert "withdrawn" not in subject.tracker("export").stdout

    unseen = {f"{name} {path}" for name in said for path in KEYS[name] if not objects_at(said[name], path)}
    unseen = {path for path in unseen if "lines[]" not in path}  # that release stored no line tables
    assert unseen == {"flaky nodes[]", "flaky noisy[]"}  # elsewhere, the keys had entries to be checked in

    subject.write("more.csv", "commit,case,value,unit\nv30,gemm,2.3,ms")
    [imported] = subject.json("import", "more.csv", "--target", "lab")["imports"]
    assert subject.json("forget", imported["run"])["attempts"] == 1
    assert subject.json("triage", incidents[tile]["id"])["incidents"][0]["state"] == "accepted"
    assert subject.json("compact")["damaged"] == []


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["compare", "v3", "v4", "--stored", "-k", "gemm"], 0),
        (["compare", "v17", "v18", "--stored", "-k", "gemm"], 1),
        (["compare", "v17", "v99", "--stored"], 2),
        (["compare", "v17", "v18", "--stored", "-k", "nothing"], 3),
    ],
)
def test_exit_codes(subject, words, code):
    shutil.copytree(STORES / "format-1", subject.root / ".tracker")
    assert subject.tracker(*words, code=None).returncode == code
