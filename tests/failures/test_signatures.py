import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.failures.log_parser import read_log
from tracker.failures.signatures import signatures_of
from tracker.model.facts import Attempt, Outcome
from tracker.series.failure_rate import FailureRate, clearly_more_often


def signature(message, outcome=Outcome.FAILED, **fields):
    return signatures_of(Attempt(case="c", outcome=outcome, message=message, **fields))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("bad access at 0x7f3a00", "bad access at 0xDEAD"),
        ("cannot open /tmp/a1/x.so", "cannot open /home/ci/b/y.so"),
        (r"cannot open C:\ci\1\x.dll", r"cannot open D:\work\x.dll"),
        ("timed out after 1m30s", "timed out after 120.5 seconds"),
        ("Tried to allocate 512.00 MiB", "Tried to allocate 4.39 GiB"),
        ("relative error 0.31 exceeds 0.015", "relative error 2.1e-02 exceeds 0.015"),
        ("lost shard 2/5 on rank3", "lost shard 4/5 on rank0"),
        ("task 3f2a1c9be died", "task 77ab01cc2 died"),
        ("[rank1]: \x1b[31mValueError: x\x1b[0m", "ValueError: x"),
        ('Traceback (most recent call last):\n  File "a.py", line 3\nValueError: x', "ValueError: x\nmore"),
    ],
)
def test_what_varies_is_dropped(one, other):
    assert signature(one) == signature(other) != ()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("killed by SIGSEGV during measure", "killed by SIGABRT during measure"),
        ("CUDA error 700", "CUDA error 2"),
        ("no kernel for float16", "no kernel for float32"),
        ("FAILED a/b/t.py::test[1024] - boom", "FAILED a/b/t.py::test[2048] - boom"),
        ("FAILED a/b/t.py::test - boom", "FAILED a/b/u.py::test - boom"),
    ],
)
def test_what_tells_errors_apart_is_kept(one, other):
    assert signature(one) != signature(other)


@pytest.mark.parametrize(
    "message",
    [
        "",
        "exit code 1",
        "Error: Process completed with exit code 137.",
        "exited with code 1 during measure",
        "test failure",
        "make[2]: *** [all] Error 2",
        "CalledProcessError: Command 'make' returned non-zero exit status 2.",
    ],
)
def test_a_generic_failure_has_no_signature(message):
    assert signature(message) == ()


def test_a_signal_or_a_log_stands_in_for_a_generic_message():
    assert signature("exit code 1", log="working\nKeyError: 'n'\n") == ("failed: KeyError: 'n'",)
    assert signature("", Outcome.CRASHED, signal="SIGBUS") == ("crashed: killed by SIGBUS",)


@given(st.text(max_size=300))
def test_any_text_gives_a_one_line_signature_or_none(text):
    assert all("\n" not in found for found in signature(text, log=text))
    assert signature(text, Outcome.PASSED) == ()


def test_only_the_failed_step_decides():
    log = [
        "##[group]Run setup",
        "ImportError: no optional module",
        "##[group]Run test",
        "\x1b[36;1mecho error: usage\x1b[0m",
        "##[error]Process completed with exit code 1.",
    ]
    assert read_log(log).lines == []


@pytest.mark.parametrize(
    "prefix", ["test\tRun make\t2026-07-30T10:55:18.2481107Z ", "#12 34.56 ", "worker-1  | ", "| ", "E   "]
)
def test_an_error_is_found_behind_what_tools_put_before_it(prefix):
    reading = read_log(["working", f"{prefix}KeyError: 'n'", "cleaning up"])
    assert (reading.lines, reading.last_at) == (["KeyError: 'n'"], 2)


def test_a_logged_error_that_the_script_went_on_from_decides_nothing():
    logged, end = "ERROR:telemetry:cannot send", "##[error]Process completed with exit code 1."
    assert read_log([logged, "accuracy too low", end]).lines == []
    assert read_log([logged, end]).lines == [logged]


def test_a_fault_of_the_code_outweighs_one_of_the_machine():
    shutdown = "##[error]The runner has received a shutdown signal."
    assert read_log([shutdown]).infrastructure
    assert not read_log(["FAILED t.py::test - boom", shutdown]).infrastructure
    assert read_log(["FAILED t.py::test - CUDA error: uncorrectable ECC error"]).infrastructure
    assert not read_log(["NVRM: Xid 31", "RuntimeError: an illegal memory access"]).infrastructure


@pytest.mark.parametrize(
    ("name", "infrastructure", "phrase"),
    [
        ("compile_error", False, "no matching function"),
        ("cuda_oom_class", False, "CUDA out of memory"),
        ("docker_manifest_unknown", True, "Docker pull failed"),
        ("gh_api_rate_limit", True, "rate limit"),
        ("gha_cancellation_shutdown", True, "shutdown signal"),
        ("gha_timeout", False, "timed out"),
        ("inductor_graph_breaks", False, "graph_breaks"),
        ("infra_osdc_pod_failure", True, "failed to come online"),
        ("pr_sanity_exit_code_only", False, None),
        ("pytest_failure", False, "test_all_gather"),
        ("python_importerror_missing_so", False, "librocm_smi64"),
        ("unittest_failed_consistently", False, "test_vars_traced_correctly"),
        ("vllm_nixl_import_error", False, "undefined symbol"),
    ],
)
def test_real_logs(public_data, name, infrastructure, phrase):
    text = (public_data / "formats" / "ci-logs" / f"{name}.txt").read_text()
    reading = read_log(text.splitlines())
    assert reading.infrastructure == infrastructure
    assert any(phrase in line for line in reading.lines) if phrase else not reading.lines


@given(st.integers(1, 30), st.integers(0, 50), st.integers(0, 500))
def test_more_failures_are_never_less_clear(tries, failures, passes):
    clear = [
        clearly_more_often(FailureRate(k, tries), FailureRate(failures, failures + passes))
        for k in range(tries + 1)
    ]
    assert clear == sorted(clear)
    assert not clear[1]


def test_the_interval_is_wilsons():
    from scipy.stats import binomtest

    assert FailureRate(7, 200).interval() == pytest.approx(binomtest(7, 200).proportion_ci(method="wilson"))
