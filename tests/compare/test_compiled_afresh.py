"""Real workers compile each side again. A CPU has no fingerprints, so the test says when."""

import os
from pathlib import Path

import pytest

from tests.conftest import WITHOUT_RAY
from tracker.compare import unrepeatable
from tracker.compare.commits import compare_commits
from tracker.project.project import Project

LIBRARY = """
    import os, time

    def wait():
        os.makedirs(os.environ["TORCHINDUCTOR_CACHE_DIR"], exist_ok=True)
        with open(os.environ["NOTES"], "a") as notes:
            print(os.environ["TORCHINDUCTOR_CACHE_DIR"], file=notes)
        time.sleep(0.002)
"""
SUITE = "import library, tracker\ntracker.benchmark(name='k')(lambda _: tracker.Workload(library.wait))"
SCRIPT = "import library\nfrom triton.testing import do_bench\ndo_bench(library.wait)"


@pytest.mark.parametrize(
    ("config", "text"),
    [('suites = ["bench.py"]', SUITE), ('scripts.all.files = ["bench.py"]', SCRIPT)],
    ids=["suite", "script"],
)
def test_each_side_gets_another_cache_and_the_same_build(subject, monkeypatch, tmp_path, config, text):
    notes, builds = tmp_path / "notes", tmp_path / "builds"
    variables = {"TEST_WITH_TRITON": "1", "NOTES": str(notes), "TRACKER_CACHE": subject.env["TRACKER_CACHE"]}
    for name, value in (WITHOUT_RAY | variables).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(unrepeatable, "_is_unexplained", lambda *_: True)
    subject.write("tracker.toml", f'build = "echo >> {builds}"\nmetrics.time.blocks = false\n{config}')
    subject.write("library.py", LIBRARY)
    subject.write("bench.py", text)
    base = subject.commit()
    subject.write("library.py", LIBRARY.replace("0.002", "0.0021"))
    comparison = compare_commits(Project.open(folder=subject.root), base, None, targets=["cpu"])
    caches = set(map(Path, notes.read_text().splitlines()))
    assert (len(caches), len({cache.parent for cache in caches})) == (4, 2)
    assert sum(cache.exists() for cache in caches) == 2  # the usual ones
    assert builds.read_text() == os.linesep * 2
    assert comparison.exit_code == 0 and comparison.compared == 1
