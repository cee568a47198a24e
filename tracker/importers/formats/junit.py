"""JUnit XML. Each try of a test is an attempt, so that a pass on a rerun shows as a flake.

A suite's counts are often wrong, so results come from the elements.
"""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from xml.etree.ElementTree import Element

from tracker.importers.parsing import cells
from tracker.importers.parsing.input_file import InputFile
from tracker.importers.parsing.names import MAX_LOG, clean_message, clean_name, clean_text
from tracker.importers.parsing.namesakes import Namesakes
from tracker.importers.parsing.origin import (
    FORMER_NAME,
    details_of,
    environment_in,
    environment_key,
    is_gpu_name,
    settings_in,
)
from tracker.importers.parsing.per_run import is_setting_key, lasting_case_name, without_run_marks
from tracker.model.facts import Attempt, Outcome

_SUITES = ("testsuites", "testsuite")
_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed", "ignored", "filtered")
_UNFINISHED = {
    **dict.fromkeys(("timeout", "timedout", "timed_out"), Outcome.TIMED_OUT),
    **dict.fromkeys(("crash", "crashed"), Outcome.CRASHED),
    **dict.fromkeys(("broken", "errored"), Outcome.FAILED),
    **dict.fromkeys(("cancelled", "canceled", "interrupted", "aborted"), Outcome.CANCELLED),
}
_ATTRIBUTES = {"source": "file", "type": "type_param"}  # that tell two tests of one name apart
_IN_TEARDOWN = re.compile(r"failed on teardown|test teardown failure")
_UNRECORDED_RERUN = "failed and was rerun; the report does not say why"

_Test = tuple[str, tuple[tuple[str, str], ...]]  # its name, and its _ATTRIBUTES


def recognises(root: Element) -> bool:
    return root.tag in _SUITES or root.find("testsuite") is not None


def read(root: Element, file: InputFile) -> Iterator[Attempt]:
    title = clean_name(root.get("name", "")) if root.tag == "testsuites" else ""
    return _read_suite(
        root, (), 0.0, {"report": without_run_marks(title)} if title else {}, file, by_pytest=False
    )


def suite_origin(suite: str) -> dict[str, str]:
    return {"suite": without_run_marks(suite)}


def _read_suite(
    suite: Element,
    path: tuple[str, ...],
    started: float,
    about: dict[str, str],
    file: InputFile,
    by_pytest: bool,
) -> Iterator[Attempt]:
    """`about` has what the suites around this one say of their host, versions and settings."""
    name = suite.get("name", "").strip()
    if name and suite.tag == "testsuite":
        path = (*path, name)
    started = cells.time_if_clear(suite.get("timestamp", "")) or started
    by_pytest = by_pytest or name in ("pytest", "pytest tests")
    about = about | _properties(suite)
    tests = _tests(suite, path)
    stated, listed = _count(suite, "tests"), sum(map(len, tests.values()))
    # pytest leaves reruns out of its count, which identifies it even under another suite name.
    by_pytest = by_pytest or (0 < stated < listed and {"hostname", "timestamp"} <= set(suite.attrib))
    attempts = []
    suite_name, environment = clean_name("/".join(path)), environment_in(about)
    origin = settings_in(about) | suite_origin(suite_name)
    details = cache(lambda properties: details_of(origin | dict(properties)))
    for (case, properties), elements in tests.items():
        for attempt in _namesakes_apart(case, elements, file, by_pytest, all_counted=stated == listed):
            attempt.details = details(properties)
            if origin["suite"] != suite_name and not (
                elements[0].get("classname") or elements[0].get("class")
            ):
                attempt.details = {**attempt.details, FORMER_NAME: attempt.case}
                attempt.case = f"{origin['suite']}{attempt.case.removeprefix(suite_name)}".removeprefix("::")
            attempts.append(attempt)
    if not any(attempt.outcome.is_failure for attempt in attempts):
        attempts += _suite_failure(suite, suite_name or "testsuite")
    for attempt in attempts:
        attempt.started, attempt.suite, attempt.environment = started, suite_name, environment
        yield attempt
    for child in suite:
        if child.tag in _SUITES:
            yield from _read_suite(child, path, started, about, file, by_pytest)


def _properties(suite: Element) -> dict[str, str]:
    """Surefire lists the whole JVM's properties, so only versions and known settings count."""
    listed = {p.get("name", ""): p.get("value", "") for p in suite.iterfind("properties/property")}
    return {
        clean_name(key): clean_name(value)
        for key, value in ({"host": suite.get("hostname", "")} | listed).items()
        if value
        and "." not in key
        and (environment_key(key, value) or is_setting_key(key) or is_gpu_name(value))
    }


def _tests(suite: Element, path: tuple[str, ...]) -> dict[_Test, list[Element]]:
    """The tries of each test. Tests with no name are told apart by their order."""
    tests: dict[_Test, list[Element]] = defaultdict(list)
    nameless: Counter[str] = Counter()
    for element in suite.iterfind("testcase"):
        name, classname = element.get("name", "").strip(), element.get("classname", "").strip()
        owner = classname or element.get("class") or "/".join(path)
        if not name:
            nameless[owner] += 1
            name = f"(unnamed {nameless[owner]})" if nameless[owner] > 1 else "" if classname else "(unnamed)"
        properties = tuple(
            (key, _attribute(element, name)) for key, name in _ATTRIBUTES.items() if element.get(name)
        )
        tests[clean_name("::".join(filter(None, (owner, name)))), properties].append(element)
    return tests


def _attribute(element: Element, name: str) -> str:
    text = clean_name(element.get(name, ""))
    # The folders above a source file's own depend on where it was checked out.
    return "/".join(re.split(r"[/\\]", text)[-2:]) if name == "file" else lasting_case_name(text)


def _namesakes_apart(
    case: str, elements: list[Element], file: InputFile, by_pytest: bool, all_counted: bool
) -> list[Attempt]:
    """Only a failure is tried again, so what follows a pass or a skip is another test of that name."""
    tries = _tries(case, elements, by_pytest, all_counted)
    if len(elements) > 1:
        namesakes = Namesakes(file)
        name = namesakes.next_name(case)
        for earlier, attempt in itertools.pairwise(tries):
            is_teardown = _IN_TEARDOWN.match(attempt.message)
            if earlier.outcome in (Outcome.PASSED, Outcome.SKIPPED) and not is_teardown:
                name = namesakes.next_name(case)
            attempt.case = name
    return tries


def _tries(case: str, elements: list[Element], by_pytest: bool, all_counted: bool) -> list[Attempt]:
    tries: list[Attempt] = []
    for element in elements:
        result = _result(case, element)
        in_teardown = _IN_TEARDOWN.match(result.message)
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
    elif skip is not None and _ctest_could_not_run(element, skip):
        log = clean_text(element.findtext("system-out") or "")[-MAX_LOG:]
        message = clean_message(f"not run: {skip.get('message')}")
        attempt = Attempt(case=case, outcome=Outcome.FAILED, message=message, log=log)
    elif skip is not None:
        reason = clean_message(skip.get("message") or skip.text or "")
        expected = "expected to fail" if skip.get("type") == "pytest.xfail" else ""
        attempt = Attempt(
            case=case, outcome=Outcome.SKIPPED, message=": ".join(filter(None, (expected, reason)))
        )
    elif statuses.intersection(_NOT_RUN):
        attempt = Attempt(case=case, outcome=Outcome.SKIPPED, message="not run")
    elif unfinished := sorted(statuses & _UNFINISHED.keys()):
        attempt = Attempt(case=case, outcome=_UNFINISHED[unfinished[0]], message=unfinished[0])
    else:
        attempt = Attempt(case=case, outcome=Outcome.PASSED)
    seconds = next(iter(cells.readings(element.get("time", "")).values()), 0.0)
    attempt.duration = seconds if 0 <= seconds < math.inf else 0.0
    return attempt


def _ctest_could_not_run(element: Element, skip: Element) -> bool:
    """CTest fails such a test, but reports it as skipped. Its reasons for a real skip begin with SKIP_."""
    reason = skip.get("message", "")
    by_ctest = element.get("status") == "notrun" and element.get("classname") == element.get("name")
    return by_ctest and bool(reason) and not re.match(r"(?i)skip|disabled", reason)


def _failure(case: str, element: Element) -> Attempt:
    text = clean_text(element.findtext("stackTrace") or "".join(element.itertext()))
    message, kind = clean_text(element.get("message", "")), element.get("type", "")
    # Old pytest puts the whole traceback in the message. Its last block of `E` lines is the error.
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
