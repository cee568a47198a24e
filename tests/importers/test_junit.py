import os
import subprocess
import sys

import pytest

from tracker.failures.signatures import signatures_of


def tries(read, body, attributes='name="suite"'):
    found = {}
    for attempt in read.attempts(f"<testsuite {attributes}>{body}</testsuite>"):
        found.setdefault(attempt.case, []).append(attempt.outcome)
    return found


def test_a_real_pytest_report(read, tmp_path):
    (tmp_path / "test_k.py").write_text(
        "import pytest\n"
        "@pytest.fixture\n"
        "def leaky():\n    yield\n    raise OSError('leak')\n"
        "def test_ok(): pass\n"
        "def test_twice_bad(leaky): raise ValueError('shape 3')\n"
        "@pytest.mark.xfail\n"
        "def test_known(): assert 0\n"
    )
    command = [sys.executable, "-m", "pytest", "--junitxml=report.xml"]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, capture_output=True
    )
    ok, bad, known = read.attempts(tmp_path / "report.xml")
    assert (ok.case, ok.outcome, ok.measurements, known.outcome) == (
        "test_k::test_ok",
        "passed",
        (),
        "skipped",
    )
    assert (bad.outcome, bad.message) == ("failed", "ValueError: shape 3")
    assert "test_k.py:7" in bad.log


def test_a_failure_is_known_by_its_cause_where_the_report_keeps_that_elsewhere(read):
    collection, ctest = read.attempts(
        '<testsuite><testcase name="a"><error message="collection failure">ImportError while importing\n'
        "E   ModuleNotFoundError: No module named 'nope'</error></testcase>"
        '<testcase name="b"><failure message="Failed"/><system-out>a.cu:3: error: bad tile</system-out>'
        "</testcase></testsuite>"
    )
    assert signatures_of(collection) == ("failed: ModuleNotFoundError: No module named 'nope'",)
    assert "bad tile" in signatures_of(ctest)[0]


def test_pytest_reruns_look_like_passes(read):
    body = '<testcase name="flaky"/>' * 2 + '<testcase name="bad"/><testcase name="bad"><failure/></testcase>'
    assert tries(read, body, 'name="pytest" tests="2"') == {
        "pytest::flaky": ["failed", "passed"],
        "pytest::bad": ["failed", "failed"],
    }


@pytest.mark.parametrize("suite", ['name="pytest" tests="2"', 'name="gtest"'])
def test_what_follows_a_pass_is_no_retry(read, suite):
    found = tries(read, '<testcase classname="A" name="t"/>' * 2, suite)
    assert found == {"A::t": ["passed"], "A::t[entry=2]": ["passed"]}


def test_surefire_reruns(read):
    body = """<testcase classname="A" name="flaky"><flakyFailure/><flakyError/></testcase>
              <testcase classname="A" name="bad"><failure/><rerunFailure/></testcase>"""
    assert tries(read, body) == {"A::flaky": ["failed", "failed", "passed"], "A::bad": ["failed", "failed"]}


def test_identity_is_the_class_or_else_the_suite_path(read):
    body = """<testcase classname="A" name="t"/><testcase classname="B" name="t" status="notrun"/>
              <testsuite name="inner"><testcase name="t"><skipped/><error/></testcase></testsuite>"""
    assert tries(read, body) == {"A::t": ["passed"], "B::t": ["skipped"], "suite/inner::t": ["failed"]}


def test_a_suite_that_broke_outside_its_tests_is_a_failure(read):
    assert tries(read, "", 'name="suite" tests="0" errors="1"') == {"suite": ["failed"]}
    assert tries(read, '<error message="no GPU"/>') == {"suite": ["failed"]}


def test_colours_and_addresses_are_not_kept(read):
    failure = '<failure message="&#27;[31mask ann@example.com">\x1b[1mtrace</failure>'
    (attempt,) = read.attempts(f'<testsuite><testcase name="t">{failure}</testcase></testsuite>')
    assert attempt.message.startswith("ask <address ")
    assert attempt.log == "trace"


@pytest.mark.parametrize("encoding", ["utf-16", "iso-8859-2", "utf-8-sig"])
def test_encodings(read, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?><testsuite><testcase name="čas"/></testsuite>'
    assert read.values(text.encode(encoding)) == {"čas": "passed"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<testsuite>\n<testcase name="t"/>\n<testcase na', "line 3: not valid XML: the file is cut off"),
        ('<!DOCTYPE t [<!ENTITY a "b">]><testsuite name="&a;"/>', "entities are never expanded"),
        ("<testsuite>" * 101, "limit of 100 levels"),
        ("<coverage/>", "no records of a known format"),
    ],
    ids=["cut off", "entity", "deep", "other"],
)
def test_refusals(read, text, message):
    assert message in read.refusal(text)


@pytest.mark.parametrize(
    ("status", "reason", "outcome"),
    [
        ("notrun", "Fixture dependency failed", "failed"),
        ("notrun", "Failed to change working directory", "failed"),
        ("notrun", "SKIP_REGULAR_EXPRESSION_MATCHED", "skipped"),
        ("run", "No GPU", "skipped"),
        ("disabled", "", "skipped"),
        ("timeout", "", "timed_out"),
        ("interrupted", "", "cancelled"),
    ],
)
def test_a_test_that_did_not_run_to_its_end(read, status, reason, outcome):
    skip = f'<skipped message="{reason}"/>' * bool(reason)
    assert tries(read, f'<testcase classname="t" name="t" status="{status}">{skip}</testcase>') == {
        "t::t": [outcome]
    }


def test_nameless_tests_are_no_retries(read):
    assert tries(read, "<testcase><failure/></testcase><testcase/>") == {
        "suite::(unnamed)": ["failed"],
        "suite::(unnamed 2)": ["passed"],
    }
