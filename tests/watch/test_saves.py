"""One `compare --watch`, with a real Ray, lives through all of these. Each leaves it idle."""

import contextlib
import os
import py_compile
import shutil

import psutil
import pytest

from tests.cluster.local_cluster import wait_for
from tests.watch.watching import CONFIG, INSTALLED, SCALE, STALL, Watching, outputs_of, save, write_library


@pytest.fixture(scope="module")
def started(make_subject):
    subject = make_subject()
    cues = write_library(subject)
    subject.git("checkout", "-qb", "topic")
    save(subject, 2)
    with contextlib.closing(Watching(subject, "main", "--target", "cpu", "--json")) as watch:
        watch.cues, watch.first = cues, watch.verdict()
        yield watch


@pytest.fixture
def watch(started, request):
    subject = started.subject
    subject.git("checkout", "-qf", "-B", "topic", "main")
    subject.git("clean", "-qfd")
    subject.write("README.md", request.node.name)  # so that no earlier verdict is on this tree
    started.verdict()
    (started.cues / "notes").write_text("")
    return started


def notes_of(watch):
    return [line.split() for line in (watch.cues / "notes").read_text().splitlines()]


@contextlib.contextmanager
def stalled(watch, factor, extra=""):
    (watch.cues / "stalled").unlink(missing_ok=True)
    (watch.cues / "stall").touch()
    try:
        save(watch.subject, factor, extra + STALL)
        wait_for((watch.cues / "stalled").exists, "the run to stall")
        yield
    finally:
        (watch.cues / "stall").unlink()


def test_a_save_is_judged_by_the_cases_that_it_touches_in_new_processes_with_warm_packages(watch):
    assert outputs_of(watch.first) == {"scaled": "differs", "other": "identical"}
    rounds = []
    for factor, outputs in ((3, "differs"), ("2 - 1", "identical")):
        (watch.cues / "notes").write_text("")
        save(watch.subject, factor)
        verdict = watch.verdict()
        assert outputs_of(verdict) == {"scaled": outputs} and verdict["paired"]
        rounds.append(notes_of(watch))
    workers = [{pid for pid, _, _ in notes} for notes in rounds]
    assert workers[0].isdisjoint(workers[1]) and min(map(len, workers)) >= 4
    assert len({importer for notes in rounds for _, importer, _ in notes}) == 1


def test_bytecode_of_a_file_with_the_same_size_and_date_is_not_run(watch):
    path = watch.subject.root / "scale.py"
    save(watch.subject, "1 + 0")
    assert outputs_of(watch.verdict()) == {"scaled": "identical"}
    before = path.stat()
    py_compile.compile(path)
    with path.open("r+") as file:
        file.write(SCALE.format(factor="1 + 1", extra=""))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert outputs_of(watch.verdict()) == {"scaled": "differs"}


def test_each_save_gets_its_own_caches_for_inductor_and_extensions(watch):
    path = watch.cues / "caches"
    names = "os.environ['TORCHINDUCTOR_CACHE_DIR'], os.environ['TORCH_EXTENSIONS_DIR']"
    for factor in (12, 13):
        save(watch.subject, factor, f"print({names}, file=open({str(path)!r}, 'a')); 1 / 0")
        watch.verdict()
    assert len(set(path.read_text().split())) == 4


def test_an_installed_package_that_has_changed_is_imported_again(watch):
    watch.subject.write(watch.cues / "site-packages/installed.py", INSTALLED.format(version=22))
    save(watch.subject, 4)
    watch.verdict()
    assert {version for _, _, version in notes_of(watch)} == {"22"}


def test_a_new_module_of_the_project_wins_over_the_preloaded_package_of_its_name(watch):
    watch.subject.write("installed.py", INSTALLED.format(version=3).replace("ONE = 1", "ONE = 2"))
    assert outputs_of(watch.verdict())["scaled"] == "differs"


def test_files_that_are_saved_together_made_and_deleted(watch):
    watch.subject.write("deep/er/factor.py", "VALUE = 1")
    save(watch.subject, "__import__('deep.er.factor').er.factor.VALUE")
    assert outputs_of(watch.verdict())["scaled"] == "identical"
    watch.subject.write("deep/er/factor.py", "VALUE = 2")
    assert outputs_of(watch.verdict())["scaled"] == "differs"
    shutil.rmtree(watch.subject.root / "deep")
    [failure] = watch.verdict()["failures"]
    assert "No module named 'deep'" in failure["message"]


def test_a_syntax_error_is_shown_and_nothing_runs_until_it_is_mended(watch):
    save(watch.subject, "1 1")
    assert watch.error().startswith("scale.py, line 5: SyntaxError")
    assert not notes_of(watch)
    save(watch.subject, 5)
    assert outputs_of(watch.verdict()) == {"scaled": "differs"}


def test_the_settings_are_read_again(watch):
    watch.subject.write("tracker.toml", CONFIG.replace("retries", "retrys"))
    assert "retrys" in watch.error()
    watch.subject.write("tracker.toml", CONFIG.replace("0.9", "0.8"))
    assert {case["threshold"] for case in watch.verdict()["cases"] if case["metric"] == "time"} == {0.8}


def test_a_commit_a_switch_of_branch_and_a_base_that_moves(watch):
    subject, main = watch.subject, watch.subject.git("rev-parse", "main")
    save(subject, 6)
    commit = subject.commit()
    assert outputs_of(watch.verdict()) == {"scaled": "differs"}
    subject.git("checkout", "-q", "--detach", "main")
    assert outputs_of(watch.verdict()) == {}
    try:
        subject.git("branch", "-f", "main", commit)
        verdict = watch.verdict()
        assert verdict["base"]["commit"] == commit and outputs_of(verdict) == {"scaled": "differs"}
    finally:
        subject.git("branch", "-f", "main", main)


def test_a_save_cancels_the_run_and_ends_all_its_processes(watch):
    with stalled(watch, 7):
        save(watch.subject, "8 - 7")
        assert outputs_of(watch.verdict()) == {"scaled": "identical"}
    assert not watch.processes("sleep 900")
    assert not any(psutil.pid_exists(int(pid)) for pid, _, _ in notes_of(watch))


def notices_up_to_a_new_file(watch, name):
    watch.subject.write("ignored-draft", "").rename(watch.subject.root / name)
    notices = watch.await_notice(f"{name} changed")
    watch.verdict()
    return "".join(notices)


def test_ignored_files_an_editors_own_and_what_the_benchmark_writes_are_no_saves(watch):
    subject = watch.subject
    notices_up_to_a_new_file(watch, "first.py")
    with stalled(watch, 1, "open('written.csv', 'a').write('row'); "):
        for name in ("ignored.py", ".scale.py.swp", "scale.py~", "run.log"):
            subject.write(name, "(")
        subject.git("add", "scale.py")
    assert outputs_of(watch.verdict())["scaled"] == "identical"
    assert not (subject.root / "written.csv").exists()
    assert notices_up_to_a_new_file(watch, "last.py").count(" changed") == 1


def test_a_benchmark_that_writes_into_the_tree_by_its_full_path_still_gets_a_verdict(watch):
    path = watch.subject.root / "results.csv"
    save(watch.subject, 9, f"open({str(path)!r}, 'a').write('row')")
    while "results.csv changed during this run" not in (line := watch.line()):
        continue
    assert '"differs"' in line
    save(watch.subject, 10)
    path.unlink()
    assert not any("results.csv" in note for note in watch.verdict()["notes"])


def test_a_variable_that_an_edit_sets_reaches_a_package_that_was_preloaded(watch):
    text = "import os; os.environ['MODE'] = '2'" + SCALE.format(factor="installed.MODE", extra="")
    watch.subject.write("ignored-draft", text).rename(watch.subject.root / "scale.py")
    assert outputs_of(watch.verdict())["scaled"] == "differs"


def test_a_ray_that_has_died_is_started_again(watch):
    [raylet] = watch.processes("raylet/raylet ")
    raylet.parent().kill()  # the driver
    wait_for(lambda: not watch.processes("cluster.ray.driver"), "Ray to end")
    save(watch.subject, 11)
    assert outputs_of(watch.verdict()) == {"scaled": "differs"}
