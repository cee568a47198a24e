import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

from tests import forked
from tests.promises.json_keys import keeping_its_keys

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).resolve().parent.parent
_PATH = filter(None, [str(REPOSITORY / "tests/quick_start"), os.environ.get("PYTHONPATH")])
NO_COMPILERS = {"PYTHONPATH": os.pathsep.join(_PATH)}
# For tests of what is measured, not of where: real workers on this machine, without Ray's 3 s of start-up.
WITHOUT_RAY = NO_COMPILERS | {"TEST_WITHOUT_RAY": "1"}


pytest_plugins = ["tests.cluster.fixtures"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all that share the cluster, first, since they take longest. Files stay together."""
    items.sort(key=lambda item: "cluster" not in item.fixturenames)
    shared = {item.path for item in items if "cluster" in item.fixturenames and "server" in item.fixturenames}
    for item in items:
        on_cluster = "cluster" in item.fixturenames or item.path in shared
        item.add_marker(pytest.mark.xdist_group("cluster" if on_cluster else item.nodeid.partition("::")[0]))


def pytest_addoption(parser):
    parser.addoption(
        "--no-missing-tools",
        action="store_true",
        help="fail a test that skips for anything but a GPU or the public samples",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-missing-tools"):
        reason = str(report.longrepr[-1])
        if "GPU" not in reason and "TRACKER_TEST_DATA" not in reason:
            report.outcome, report.longrepr = "failed", reason
    return report


def importing_from(folder):
    """As if what the folder holds were installed."""
    return {"PYTHONPATH": f"{NO_COMPILERS['PYTHONPATH']}{os.pathsep}{folder}"}


class Subject:
    """A folder in which tests use the real command, as a user would."""

    def __init__(self, root, cache):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TRACKER_", "GITHUB_", "GIT_"))}
        self.env = inherited | {
            "TRACKER_CACHE": str(cache),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_AUTHOR_NAME": "Test",
            "GIT_AUTHOR_EMAIL": "test@example.invalid",
            "GIT_COMMITTER_NAME": "Test",
            "GIT_COMMITTER_EMAIL": "test@example.invalid",
        }

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def git(self, *arguments):
        done = subprocess.run(
            ["git", *arguments], cwd=self.root, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="Change"):
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def reset_to_main(self):
        """Detached, so that a test's commits stay off the branch."""
        self.git("reset", "-q", "--hard")
        self.git("clean", "-qfd")
        self.git("checkout", "-q", "--detach", "main")

    def start(self, *arguments, env=None, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "tracker", *map(str, arguments)],
            cwd=self.root,
            env=self.env | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def tracker(self, *arguments, code=0, env=None, fork=False):
        """Runs the command, and checks its exit code (unless None) and that it did not crash.

        Forking spares the imports. A test's own `env` may be meant for them, so it gets a new interpreter.
        """
        if fork or not env:
            done = forked.run(arguments, self.root, self.env | (env or {}))
        else:
            process = self.start(*arguments, env=env)
            try:
                streams = process.communicate(timeout=forked.MOST_SECONDS)
            finally:
                process.kill()
            done = subprocess.CompletedProcess(arguments, process.returncode, *streams)
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, code=0, env=None):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        printed = self.tracker(*arguments, "--json", code=code, env=env).stdout
        return keeping_its_keys(arguments[0], json.loads(printed, parse_constant=refuse))


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRACKER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def make_subject(tmp_path_factory):
    def make():
        folder = tmp_path_factory.mktemp("subject")
        return Subject(folder / "my kernels", folder / "cache")

    return make


@pytest.fixture(scope="session")
def make_committed(make_subject):
    def make(config, files):
        subject = make_subject()
        for name, text in {"tracker.toml": config, **files}.items():
            subject.write(name, text)
        subject.commit()
        return subject

    return make


@pytest.fixture
def subject(make_subject):
    return make_subject()


@pytest.fixture(scope="session")
def public_data():
    """Other projects' result files and histories, which are not ours to ship."""
    folder = os.environ.get("TRACKER_TEST_DATA")
    if not folder:
        pytest.skip("set TRACKER_TEST_DATA to a folder of public samples")
    return Path(folder)
