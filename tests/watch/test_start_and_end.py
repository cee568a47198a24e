"""What `compare --watch` refuses, what it holds while idle, and what it leaves."""

import contextlib
import threading
from pathlib import Path

import pytest

from tests.cluster.local_cluster import wait_for
from tests.watch.watching import CONFIG, STALL, Watching, outputs_of, save, write_library
from tracker.errors import InfraError
from tracker.machine.locks import open_host_lock, take_lock
from tracker.node.device import Device
from tracker.node.server_process import ServerSpec
from tracker.node.server_set import ServerSet
from tracker.project.project import Project
from tracker.project.revision import working_tree


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["main", "HEAD"], "leave out HEAD"),
        (["main", "--stored"], "measures nothing"),
        (["main", "--head-target", "cpu"], "two targets"),
        (["main", "--markdown"], "compare once"),
        (["main", "--html", "page.html"], "compare once"),
        (["main", "--artifacts", "folder"], "compare once"),
        (["mian"], "does not know the commit 'mian'"),
        (["main", "--target", "h1000x"], "Unknown target"),
    ],
)
def test_what_no_save_could_mend_ends_it(subject, arguments, words):
    write_library(subject)
    assert words in subject.tracker("compare", *arguments, "--watch", code=2).stderr


def files_under(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_it_reads_the_store_but_writes_nothing_and_ctrl_c_in_mid_run_leaves_nothing(
    subject, tmp_path_factory
):
    cues, temporary = write_library(subject), tmp_path_factory.mktemp("t")
    subject.tracker("run", "--target", "cpu", "--processes", 1, env={"TEST_WITHOUT_RAY": "1"}, fork=True)
    subject.env["TMPDIR"] = str(temporary)
    save(subject, 2)
    stored = files_under(subject.root / ".tracker")
    with contextlib.closing(Watching(subject, "main", "--target", "cpu")) as watch:
        assert watch.line().startswith("1 of 2 cases can be touched")
        watch.await_notice("Waiting for a save")
        [ray_folder] = {own.cwd() for own in watch.processes("cluster.ray.driver")}
        (cues / "stall").touch()
        save(subject, 3, STALL)
        wait_for((cues / "stalled").exists, "the run to stall")
        assert watch.interrupt() == 3
    assert not (watch.processes() or Path(ray_folder).exists() or list(temporary.iterdir()))
    assert files_under(subject.root / ".tracker") == stored
    assert subject.git("status", "--short", "--ignored").split() == ["M", "scale.py", "!!", ".tracker/"]
    cache = Path(subject.env["TRACKER_CACHE"])
    assert not list(cache.glob("outbox/**/*.parquet"))
    assert {"x * (1)" in path.read_text() for path in cache.rglob("scale.py")} == {True}


def test_each_save_is_built_and_ctrl_c_gives_the_last_verdicts_exit_code(subject):
    write_library(subject)
    subject.write("tracker.toml", f'build = "cp factor.in ignored_factor.py"\n{CONFIG}')
    subject.write("factor.in", "VALUE = 1")
    save(subject, "__import__('ignored_factor').VALUE")
    subject.commit()
    subject.write("factor.in", "VALUE = 1 + 0")
    with contextlib.closing(Watching(subject, "main", "--target", "cpu", "-k", "scaled", "--json")) as watch:
        assert outputs_of(watch.verdict()) == {"scaled": "identical"}
        subject.write("factor.in", "VALUE = 1 + 1")
        assert outputs_of(watch.verdict()) == {"scaled": "differs"}
        assert watch.interrupt() == 1


def test_another_run_gets_a_clusters_device_while_it_is_idle(stage):
    subject, options = stage.subject, ("--address", stage.cluster.address, "--target", "cpu-m", "--json")
    stage.write(1, settings="max_processes = 4")
    with contextlib.closing(Watching(subject, "main", "--no-skip", *options)) as watch:
        assert watch.verdict()["compared"] == 1
        subject.tracker("run", *options)  # the target has one device
        assert watch.process.poll() is None


def test_a_device_that_keeps_its_fork_servers_frees_the_gpus_lock(subject, tmp_path, monkeypatch):
    write_library(subject)
    monkeypatch.setenv("PYTHONPATH", subject.env["PYTHONPATH"])
    spec = working_tree(Project.open(folder=subject.root)).checkout_spec("cpu", same_machine=True)
    number, stop = f"of-{tmp_path.name}-{threading.get_native_id()}", threading.Event()
    with (
        contextlib.closing(ServerSet(tmp_path, is_kept=True)) as servers,
        open_host_lock(f"gpu-{number}") as lock,
    ):
        with contextlib.closing(Device(gpu=number, kept_servers=servers)) as device:
            with contextlib.suppress(InfraError):  # where there is no GPU
                device.describe(spec)
            assert not take_lock(lock)
        assert take_lock(lock)
        Path(lock.name).unlink()
        assert servers.running(ServerSpec()).ready(stop)
