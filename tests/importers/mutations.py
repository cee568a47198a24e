"""Finds the results in a file of any format, without its reader, so that a test can change one of them."""

import copy
import csv
import io
import json
import math
import re
from collections import defaultdict
from xml.etree import ElementTree

FAILED = math.nan  # as a factor


class Sample:
    """A result has several places where the format marks them as its samples."""

    def __init__(self, format_name, name, text):
        self.name = name
        if format_name == "junit":
            self._document = ElementTree.fromstring(text)
            self._places, self._write = _tests, _as_xml
        elif format_name in _JSON_PLACES:
            self._document = _parse_json(text)
            self._places, self._write = _JSON_PLACES[format_name], _as_json
        else:
            self._delimiter = ";" if ";" in text.partition("\n")[0] else ","
            self._document = list(csv.reader(io.StringIO(text), delimiter=self._delimiter))
            if format_name == "otava-csv":  # one commit of the history
                self._document = self._document[:2]
            self._places, self._write = _cells, self._as_csv
        self.has_figures = format_name != "junit"
        self.count = len(self._results(copy.deepcopy(self._document)))

    def text(self, noise, changed=None, factor=1.0):
        """Every figure gets a little noise, as in another run."""
        document = copy.deepcopy(self._document)
        for number, places in enumerate(self._results(document)):
            for holder, key in places:
                if self.has_figures:
                    value = float(holder[key]) * noise.uniform(0.9995, 1.0005)
                    holder[key] = value * factor if number == changed else value
                elif number == changed:
                    ElementTree.SubElement(holder, "failure", message="AssertionError: it differs")
        return self._write(document, noise)

    def _results(self, document):
        results = defaultdict(list)
        for result, holder, key in self._places(document):
            if not self.has_figures or _is_figure(holder[key]):
                results[result].append((holder, key))
        return list(results.values())

    def _as_csv(self, rows, _):
        out = io.StringIO()
        csv.writer(out, delimiter=self._delimiter).writerows(rows)
        return out.getvalue()


def _is_figure(value):
    try:
        return 0 < float(value) < math.inf
    except (TypeError, ValueError):
        return False


def _parse_json(text):
    text, documents = text.removeprefix("window.BENCHMARK_DATA =").strip(), []
    while text:
        document, end = json.JSONDecoder().raw_decode(text)
        documents.append(document)
        text = text[end:].strip()
    return documents


def _as_json(documents, noise):
    for document in documents:
        for runs in document.get("entries", {}).values() if isinstance(document, dict) else ():
            runs[-1]["date"] += noise.randrange(10**6)
    return "\n".join(map(json.dumps, documents))


def _as_xml(root, noise):
    root.set("time", str(noise.random()))
    return ElementTree.tostring(root, encoding="unicode")


def _tests(root):
    """Those that passed at once. An empty element before pytest's last one is a failed try."""
    for suite in root.iter("testsuite"):
        tests = suite.findall("testcase")
        names = [(test.get("classname"), test.get("name")) for test in tests]
        has_reruns = 0 < int(suite.get("tests", 0)) < len(tests)
        for test, name in zip(tests, names, strict=True):
            passed = {child.tag for child in test} <= {"properties", "system-out"}
            if passed and test.get("status") != "notrun" and not (has_reruns and names.count(name) > 1):
                yield id(test), test, None


def _cells(rows):
    header = rows[0]
    named = [
        c for c, heading in enumerate(header) if re.search(r"value|(abs_|-)latency|\(ms\)|^metric\d", heading)
    ]
    if "dev" in header and not named:
        named = [header.index("speedup")]
    for line, row in enumerate(rows[1:]):
        for column in named or range(1, len(header)):
            if column < len(row):
                yield (line, column), row, column


def _google(documents):
    entries = documents[0]["benchmarks"]
    is_numbered = any("family_index" in entry for entry in entries)
    is_repeated = any(entry.get("run_type") == "aggregate" for entry in entries)
    for entry in entries:
        if "real_time" in entry:
            name = entry.get("run_name", entry["name"])
            marked = (is_repeated and not is_numbered) or entry.get("repetitions", 0) > 1
            yield name if marked else id(entry), entry, "real_time"


def _nvbench(documents):
    for benchmark in documents[0]["benchmarks"]:
        for state in benchmark["states"]:
            for summary in state["summaries"] or ():
                if re.fullmatch(r"nv/(cold|batch)/time/gpu/mean", summary["tag"]):
                    yield id(summary), summary["data"][0], "value"


def _pytest(documents):
    for benchmark in documents[0]["benchmarks"]:
        stats = benchmark["stats"]
        yield id(stats), stats, "median"
        for place in range(len(stats.get("data", ()))):
            yield id(stats), stats["data"], place


def _records(documents):
    for document in documents:
        yield from document if isinstance(document, list) else [document]


def _action(documents):
    benches = list(_records(documents))
    if "entries" in benches[0]:
        suites, benches = benches[0]["entries"], []
        for runs in suites.values():
            del runs[:-1]  # one commit of the history
            benches += runs[0]["benches"]
    for bench in benches:
        yield id(bench), bench, "value"


def _v3(documents):
    for record in _records(documents):
        values = record["metric"]["benchmark_values"]
        for place in range(0 if "accuracy" in record["metric"]["name"] else len(values)):
            yield (id(record), place * isinstance(record.get("shape"), list)), values, place


def _tritonbench(documents):
    for key in documents[0]:
        yield key, documents[0], key


_JSON_PLACES = {
    "google-benchmark": _google,
    "nvbench": _nvbench,
    "pytest-benchmark": _pytest,
    "github-action-benchmark": _action,
    "pytorch-v3": _v3,
    "tritonbench-json": _tritonbench,
}
