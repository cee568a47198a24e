"""Which changes the trunk leaves to its newest commit. A pull request runs them all."""

import pytest

from tests.conftest import WITHOUT_RAY
from tracker.footprints.choice import choose
from tracker.footprints.known import Footprints
from tracker.project.project import Project
from tracker.project.revision import revision_at, working_tree

FILES = {
    "tracker.toml": 'scripts.all.files = ["bench/run.py"]',
    "Makefile": "all:\n",
    "other/main.cu": "// 1\n",
    "results.csv": "1\n",
    "sizes.txt": "1\n",
    "ops/kernel.cu": "// 1\n",
    "ops/__init__.py": """
        import os
        def register():
            return os.listdir(os.path.dirname(__file__)), 1
        def shared():
            return 2
        def own():
            return 3 + shared()
        register(), shared(), open(__file__.replace("__init__.py", "kernel.cu")).read()
    """,
    "bench/run.py": """
        import ops
        from triton.testing import do_bench
        rows, size = open("results.csv").read(), open("sizes.txt").read()
        open("results.csv", "w").write(rows)
        do_bench(ops.own)
    """,
}
VARIABLES = WITHOUT_RAY | {"TEST_WITH_TRITON": "1"}


@pytest.fixture(scope="module")
def library(make_subject):
    subject = make_subject()
    subject.env |= VARIABLES
    for name, text in FILES.items():
        subject.write(name, text)
    subject.commit()
    subject.tracker("run", "--processes", 1, "--target", "cpu")
    return subject


@pytest.mark.parametrize(
    ("file", "old", "new", "can_wait"),
    [
        ("Makefile", "all", "test", True),
        ("other/main.cu", "1", "2", True),
        ("results.csv", "1", "2", True),
        ("ops/new.py", "", "pass", True),
        ("ops/__init__.py", ", 1", ", 5", True),
        ("ops/__init__.py", "return 2", "return 5", False),
        ("ops/__init__.py", "return 3", "return 5", False),
        ("ops/__init__.py", "import os", "import os,", False),
        ("sizes.txt", "1", "2", False),
        ("ops/kernel.cu", "1", "2", False),
        ("bench/run.py", "ops.own", "ops.shared", False),
    ],
)
def test_only_a_change_with_no_sign_of_use_waits(library, monkeypatch, file, old, new, can_wait):
    for name in (*VARIABLES, "TRACKER_CACHE"):
        monkeypatch.setenv(name, library.env[name])
    library.reset_to_main()
    library.write(file, FILES.get(file, "").replace(old, new))
    project = Project.open(folder=library.root)
    near = Footprints(project, is_local=True).near(
        revision_at(project, library.git("rev-parse", "main")), "cpu"
    )
    head = working_tree(project)
    assert near.tables and not choose(near, head).untouched
    assert choose(near, head, puts_off_doubts=True).spares_everything == can_wait
