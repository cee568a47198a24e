"""JUnit XML. Each try of a test is an attempt, so that a pass on a rerun shows as a flake.

A suite's counts are often wrong, so results come from the elements.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from tracker.importers import cells
from tracker.importers.names import MAX_LOG, clean_message, clean_name, clean_text
from tracker.importers.source import FileError, Source
from tracker.importers.xml_tree import line_of
from tracker.model import Attempt, Outcome

_SUITES = ("testsuites", "testsuite")
_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed", "ignored")
_UNRECORDED_RERUN = "failed and was rerun; the report does not say why"


def recognises(root: Element) -> bool:
    return root.tag in _SUITES or root.find("testsuite") is not None


def read(root: Element, source: Source) -> Iterator[Attempt]:
    return _read_suite(root, (), 0.0, by_pytest=False)


def _read_suite(suite: Element, path: tuple[str, ...], started: float, by_pytest: bool) -> Iterator[Attempt]:
    name = suite.get("name", "").strip()
    if name and suite.tag == "testsuite":
        path = (*path, name)
    started = cells.time_if_clear(suite.get("timestamp", "")) or started
    by_pytest = by_pytest or name in ("pytest", "pytest tests")
    tests: dict[str, list[Element]] = defaultdict(list)
    for element in suite.iterfind("testcase"):
        tests[_case(element, path)].append(element)
    stated, listed = _count(suite, "tests"), sum(map(len, tests.values()))
    # pytest leaves reruns out of its count, which also gives it away under another suite name.
    by_pytest = by_pytest or (0 < stated < listed and {"hostname", "timestamp"} <= set(suite.attrib))
    attempts = []
    for case, elements in tests.items():
        attempts += _tries(case, elements, by_pytest, all_counted=stated == listed)
    if not any(attempt.outcome.is_failure for attempt in attempts):
        attempts += _suite_failure(suite, clean_name("/".join(path)) or "testsuite")
    for attempt in attempts:
        attempt.started, attempt.suite = started, clean_name("/".join(path))
        yield attempt
    for child in suite:
        if child.tag in _SUITES:
            yield from _read_suite(child, path, started, by_pytest)


def _case(element: Element, path: tuple[str, ...]) -> str:
    name, owner = element.get("name", "").strip(), element.get("classname", "").strip()
    if not name and not owner:
        raise FileError("a testcase has no name.", line_of(element))
    return clean_name("::".join(filter(None, (owner or element.get("class") or "/".join(path), name))))


def _tries(case: str, elements: list[Element], by_pytest: bool, all_counted: bool) -> list[Attempt]:
    tries: list[Attempt] = []
    for element in elements:
        result = _result(case, element)
        in_teardown = re.match(r"failed on teardown|test teardown failure", result.message)
        if (
            in_teardown
            and tries
            and tries[-1].outcome.is_failure
            and not tries[-1].message.startswith(in_teardown[0])
        ):
            continue  # pytest's second element for a try that has already failed
        # Surefire keeps the other tries inside the element.
        tries += [_failure(case, child) for child in element if child.tag in ("flakyFailure", "flakyError")]
        tries.append(result)
        tries += [_failure(case, child) for child in element if child.tag in ("rerunFailure", "rerunError")]
    if by_pytest and not (all_counted and tries[-1].outcome is Outcome.PASSED):
        # pytest-rerunfailures writes each failed try but the last as an empty element, like a pass.
        last = tries[-1]
        like = (
            last
            if last.outcome.is_failure
            else Attempt(case=case, outcome=Outcome.FAILED, message=_UNRECORDED_RERUN)
        )
        tries[:-1] = [
            replace(like, duration=t.duration) if t.outcome is Outcome.PASSED else t for t in tries[:-1]
        ]
    return tries


def _result(case: str, element: Element) -> Attempt:
    statuses = {element.get(key, "").lower() for key in ("status", "result")}
    problems = element.findall("failure") + element.findall("error")
    skip = element.find("skipped")
    if problems:
        attempt = _failure(case, problems[0])
        # CTest leaves the failure empty, and keeps what the test printed beside it.
        attempt.log = attempt.log or clean_text(element.findtext("system-out") or "")[-MAX_LOG:]
    elif statuses & {"fail", "failed", "failure", "error"}:
        attempt = _failure(case, element)
    elif skip is not None:
        reason = clean_message(skip.get("message") or skip.text or "")
        expected = "expected to fail" if skip.get("type") == "pytest.xfail" else ""
        attempt = Attempt(
            case=case, outcome=Outcome.SKIPPED, message=": ".join(filter(None, (expected, reason)))
        )
    elif statuses.intersection(_NOT_RUN):
        attempt = Attempt(case=case, outcome=Outcome.SKIPPED, message="not run")
    else:
        attempt = Attempt(case=case, outcome=Outcome.PASSED)
    seconds = next(iter(cells.readings(element.get("time", "")).values()), 0.0)
    attempt.duration = seconds if 0 <= seconds < math.inf else 0.0
    return attempt


def _failure(case: str, element: Element) -> Attempt:
    text = clean_text(element.findtext("stackTrace") or "".join(element.itertext()))
    message, kind = clean_text(element.get("message", "")), element.get("type", "")
    # Old pytest puts the whole traceback in the message. Its last block of `E` lines is what decided.
    telling = text if message in ("", "collection failure") else message
    if blocks := re.findall(r"(?m)(?:^[ \t]*E {3}.*\n?)+", telling):
        message = re.sub(r"(?m)^[ \t]*E {3}", "", blocks[-1])
    elif not message:
        lines = text.splitlines() or [""]
        message = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    if re.search(r"(?:Error|Exception|Failure)$", kind) and kind.rpartition(".")[2] not in message:
        message = f"{kind}: {message}" if message else kind
    return Attempt(case=case, outcome=Outcome.FAILED, message=clean_message(message), log=text[-MAX_LOG:])


def _suite_failure(suite: Element, case: str) -> list[Attempt]:
    """A suite that broke outside its tests must not read as one with no failures."""
    if problems := suite.findall("error") + suite.findall("failure"):
        return [_failure(case, problems[0])]
    claimed = _count(suite, "failures") + _count(suite, "errors")
    if claimed and not any(child.tag in _SUITES for child in suite):
        message = f"the suite counts {claimed} failures or errors, but lists none"
        log = clean_text(suite.findtext("system-err") or "")[-MAX_LOG:]
        return [Attempt(case=case, outcome=Outcome.FAILED, message=message, log=log)]
    return []


def _count(suite: Element, key: str) -> int:
    text = suite.get(key, "").strip()
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else 0
