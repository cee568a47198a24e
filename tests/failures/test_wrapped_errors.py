"""A failure's signature is its cause's, whatever passed it on."""

from pathlib import Path

import pytest

from tracker.failures.signatures import signatures_of
from tracker.model.facts import Attempt, Outcome

SAMPLES = Path(__file__).with_name("samples")
DYNAMO = "torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:"
RANK = "RuntimeError: Process 0 exited with error code 10 and exception:"
FRAME = 'Traceback (most recent call last):\n  File "t.py", line 9, in run\n    y = f(x)\n        ^\n'
CHAIN = "\n\nThe above exception was the direct cause of the following exception:\n\n"
# A message and a log, with {} where the cause stands.
WRAPPERS = [
    (DYNAMO + "\n{}\n\nSet TORCHDYNAMO_VERBOSE=1 for the internal stack trace", ""),
    (f"{RANK}\n{FRAME}{DYNAMO}\n{{}}", ""),
    ("triton.compiler.errors.CompilationError: at 7:8:\n    y = helper(x)\n        ^\n{}", ""),
    ("RuntimeError: Error building extension 'ops'\nninja: building\n{}", ""),
    (f"{FRAME}{{}}{CHAIN}{FRAME}RuntimeError: compilation failed", ""),
    ("RuntimeError: compilation failed", f"E   {{}}{CHAIN}    f()\nE   RuntimeError: compilation failed"),
    (DYNAMO, f"E   {DYNAMO}\nE   {{}}\nValueError: something printed later"),
    (f"{RANK} Traceback (most recent call last):", f"{FRAME}{RANK}\n{FRAME}{{}}"),
]


def signatures(message, log=""):
    return signatures_of(Attempt(case="a", outcome=Outcome.FAILED, message=message, log=log))


@pytest.mark.parametrize(("message", "log"), WRAPPERS)
@pytest.mark.parametrize("cause", ["NameError: name 'x' is not defined", "OSError: [Errno 28] No space left"])
def test_a_wrapped_error_has_the_signature_that_it_has_alone(message, log, cause):
    assert signatures(message.format(cause), log.format(cause)) == signatures(cause)


def test_an_unrelated_error_in_the_log_is_no_cause():
    log = f"KeyError: 'a'{CHAIN}ValueError: handled\nAssertionError: too slow"
    assert signatures("AssertionError: too slow", log) == ("failed: AssertionError: too slow",)


def test_a_full_disk_does_not_excuse_a_name_error_under_the_same_wrapper(subject):
    for build in range(100, 120):
        sample = "wrapped-full-disk.xml" if build in (104, 109, 115) else "passing.xml"
        subject.write(f"trunk/{build}/report.xml", (SAMPLES / sample).read_text())
    subject.tracker("import", "trunk")
    subject.tracker("import", SAMPLES / "wrapped-name-error.xml", "--commit", "head")
    failures = subject.json("compare", "119", "head", "--stored", code=1)["failures"]
    assert [(own["class"], own["signature"]) for own in failures] == [
        ("new", "failed: NameError: name 'tmp3' is not defined")
    ] * 3
