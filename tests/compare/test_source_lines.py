"""From real cubins, through the store and git, to the lines that each report names."""

import json
import random
import shutil
import subprocess

import pytest

from tests.harness.cubins import FP64, HELPERS, LIBRARY, attempts, compile_library, kernel_code
from tests.harness.test_driver_calls import Process
from tracker.bisect.report import print_bisection
from tracker.bot.lead import lead
from tracker.bot.merge_status import MergeStatus
from tracker.compare.report import page
from tracker.compare.report.as_json import comparison_document, parse_comparison
from tracker.compare.report.markdown import comparison_markdown
from tracker.compare.stored import compare_stored
from tracker.harness.fingerprint.line_counts import SourceFolders
from tracker.harness.fingerprint.take import fingerprint_of
from tracker.harness.fingerprint.triton_hook import launch_of
from tracker.history.decisions import confirm_step
from tracker.model.comparison import Bisection
from tracker.model.facts import Purpose
from tracker.model.kernel_code import KernelLines
from tracker.model.records import TrunkTip
from tracker.project.project import Project
from tracker.project.slow_lines import SlowLines
from tracker.source.edits import FileEdits, Version

HOSTILE = "  # ``` @all <img src=x onerror=alert(1)> | \x1b[31m"
MOVED = "import triton\n", "# Every line moves.\n\n\nimport triton\n"
TOUCHED_UP = "tl.program_id(0) * BLOCK", "BLOCK * tl.program_id(0)"
CUDA = """\
extern "C" __global__ void kernel(float* x) {
    float value = x[threadIdx.x];
    value = value * 0.1f;
    x[threadIdx.x] = value;
}
"""


class Library:
    def __init__(self, subject, cache):
        self.subject, self.cache = subject, cache
        self.base_details = self.edit()
        self.base = subject.commit()

    @property
    def project(self):
        return Project.open(folder=self.subject.root)

    def edit(self, *edits, **options):
        for name, text in (("helpers.py", HELPERS), ("library.py", LIBRARY)):
            for old, new in edits:
                text = text.replace(old, new, 1)
            self.subject.write(name, text)
        return self.details(compile_library(self.subject.root, **options).asm["cubin"])

    def details(self, cubin):
        return kernel_code(cubin, self.subject.root, self.cache)

    def lines(self, details):
        """With the working tree as the head."""
        base = attempts(self.base_details, 1e-4, commit=self.base)
        return SlowLines(self.project).between(base, attempts(details, 2e-4, commit=self.base))

    def text_at(self, line):
        return (self.subject.root / line.path).read_text().split("\n")[line.line - 1]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Triton's is shared, as on a node, so most cubins name the files of another test's checkout."""
    folder = tmp_path_factory.mktemp("compiled")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(folder / "triton"))
        yield folder


@pytest.fixture
def library(subject, cache):
    return Library(subject, cache)


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        (*FP64, "fp64 instructions"),
        ("row * total", "row * total + tl.load(y + at)", "128-bit loads"),
        ("start + tl.arange(0, BLOCK)", "start + (tl.arange(0, BLOCK) ^ 1)", "32-bit loads"),
        ("tl.store(\n", "tl.atomic_add(\n", "atomics"),
        ("value * value", "(value.to(tl.float64) * value + 1e-30).to(tl.float32)", "fp64 instructions"),
    ],
)
def test_the_edited_line_is_named_first(library, old, new, kind):
    lines = library.lines(library.edit((old, new), MOVED, ("1.0", "2.0")))
    assert lines[0].edited and new.strip() in library.text_at(lines[0])
    assert [row[0] for row in lines[0].hunk if row[0] != " "] == ["-", "+"]
    assert kind in [gain.kind for line in lines for gain in line.gains]
    assert not any(line.edited for line in lines[1:])


def test_a_spill(library):
    library.base_details = library.edit(block=8192, maxnreg=96)
    kept = "row * total + tl.sum(tl.load(y + at) * tl.sum(tl.load(y + at), 0), 0)"
    lines = library.lines(details := library.edit(("row * total", kept), block=8192, maxnreg=96))
    assert "local memory" in details["kernel_code"] and "local memory" not in str(library.base_details)
    assert kept in library.text_at(lines[0])


def test_a_harmless_edit_beside_it_is_not_named(library):
    [line] = library.lines(library.edit(FP64, TOUCHED_UP))
    assert FP64[1] in library.text_at(line)


def test_a_deleted_line_is_named(library):
    unaligned = "tl.program_id(0) * BLOCK\n", "tl.program_id(0) * tl.num_programs(1)\n"
    hint = "    at = ", "    start = tl.multiple_of(start, 16)\n    at = "
    library.base_details = library.edit(unaligned, hint)
    library.base = library.subject.commit()
    deleted, *others = library.lines(library.edit(unaligned))
    assert "-     start = tl.multiple_of(start, 16)" in deleted.hunk
    assert "tl.load" in " ".join(map(library.text_at, others))


@pytest.mark.parametrize(
    ("edits", "options"),
    [
        ([MOVED, ("Scales a row", "Scales"), ("1.0", "2.0")], {"num_warps": 2}),
        ([TOUCHED_UP], {"block": 4096}),
        ([("(x + at)", "(at + x)")], {"block": 4096}),
    ],
)
def test_another_launch_is_no_lines_fault(library, edits, options):
    assert not library.lines(library.edit(*edits, **options))


def test_nothing_is_said_without_tables_or_with_other_source(library, monkeypatch):
    details = library.edit(FP64)
    library.subject.write("library.py", "# Saved again.\n" + LIBRARY.replace(*FP64))
    assert not library.lines(details)
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    assert not library.lines(library.edit(FP64))


def test_a_cached_kernel_whose_lines_have_moved_names_none(library):
    library.base_details = library.edit(("@triton.jit\ndef kernel", "@triton.jit(\n)\ndef kernel"))
    library.base = library.subject.commit()
    assert not library.lines(library.edit(FP64))


def test_generated_source_and_amd_name_none(library, tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS)
    (tmp_path / "library.py").write_text(LIBRARY.replace(*FP64))
    generated = compile_library(tmp_path).asm["cubin"]
    amd = launch_of(compile_library(tmp_path, target=("hip", "gfx942", 64)), (1,), [])
    folders = SourceFolders(library.cache, library.cache)
    for launch in (Process(generated).launch(), amd):
        [kernel] = fingerprint_of([launch], "sm_90", library.cache, folders).kernels
        assert kernel.lines == KernelLines()


@pytest.mark.parametrize(
    "lines",
    [
        None,
        {"files": 3},
        {"files": [["../library.py", "0"]], "counts": {"atomics": {"0:1": 1}}},
        {"files": [["library.py\0", "0"]], "counts": {"atomics": {"0:1": 1}}},
        {"files": [["library.py", "0"]], "counts": {"atomics": {"7:x": []}}},
    ],
)
def test_earlier_and_malformed_attempts_name_none(library, lines):
    details = library.edit(FP64)
    [kernel] = json.loads(details["kernel_code"])
    del kernel["lines"]
    kernel |= {"lines": lines} if lines else {}
    assert not library.lines(details | {"kernel_code": json.dumps([kernel])})


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the GPU compiler nvcc")
@pytest.mark.parametrize(("options", "named"), [(["-lineinfo"], [("a.cu", 4)]), ([], [])])
def test_cuda(library, options, named):
    def build(text):
        library.subject.write("a.cu", text)
        command = ["nvcc", "-arch=sm_90", *options, "-cubin", "a.cu", "-o", library.cache / "a.cubin"]
        subprocess.run(command, cwd=library.subject.root, check=True)
        return library.details((library.cache / "a.cubin").read_bytes())

    library.base_details = build(CUDA)
    library.base = library.subject.commit()
    lines = library.lines(build("// Moved.\n" + CUDA.replace("0.1f", "0.1")))
    assert [(line.path, line.line) for line in lines] == named


def test_every_report_shows_it_and_keeps_it_text(library, capsys):
    subject, store = library.subject, library.project.store
    commits = [library.base, *(subject.commit() for _ in range(11))]
    details = library.edit((FP64[0], FP64[1] + HOSTILE))
    commits += [subject.commit() for _ in range(6)]
    base, head = commits[11:13]
    library.edit()  # the head's file is now only in git
    store.add_commits(library.project.repository.commits(commits))
    store.add_record(TrunkTip(commits[-1], "main"))
    made = []
    for number, commit in enumerate(commits):
        side = (library.base_details, 1e-4) if number < 12 else (details, 2e-4)
        for case in ("scale[rows=1]", "scale[rows=2]"):
            made += attempts(*side, case, commit=commit, run=commit + case, purpose=Purpose.RUN)
    store.add_attempts(made)

    comparison = compare_stored(library.project, base, head)
    assert parse_comparison(json.dumps(comparison_document(comparison)), "") == comparison
    assert not compare_stored(library.project, head, base).differences[0].lines
    terminal = subject.tracker("compare", base, head, "--stored", code=1).stdout
    incident = subject.tracker("regressions").stdout
    markdown, html = comparison_markdown(comparison), page.render(comparison)
    sides = {"first_bad": comparison.head, "last_good": comparison.base}
    print_bisection(Bisection(summary="", difference=comparison.differences[0], **sides))
    for text in (terminal, incident, markdown, html, capsys.readouterr().out):
        assert "library.py:13" in text and "(edited) in kernel: fp64 instructions 0 → 16" in text
        assert text.count("-     scaled = row * total") == 1 and "\x1b" not in text
    assert "`library.py:13` (edited) in kernel" in lead(MergeStatus(comparison))
    assert "<img" not in html and "  ````diff\n" in markdown
    lines = subject.json("compare", base, head, "--stored", code=1)["cases"][0]["lines"]
    assert subject.json("regressions")["incidents"][0]["lines"] == lines

    confirm_step(store, base, head, comparison.differences, author="test")
    shutil.rmtree(subject.root / ".git")
    assert subject.json("regressions")["incidents"][0]["lines"] == lines


def test_any_edit_is_placed_on_its_line_and_a_comment_is_none():
    chance = random.Random(0)
    for _ in range(200):
        old = ["def kernel():", *(f"    v{n} = f{n}(v{chance.randrange(9)})" for n in range(9))]
        new, at = list(old), chance.randrange(1, len(old))
        new[at : at + chance.randrange(2)] = ["    edited = 1"]
        for _ in range(chance.randrange(4)):
            new.insert(chance.randrange(len(new)), chance.choice(["", "    # A comment."]))
        end = chance.choice(["\n", "\r\n", "\r"])
        edits = FileEdits(Version("a.py", "\n".join(old)), Version("a.py", end.join(new)))
        changed = [match for match in edits.matches([1], []) if match.edit is not None]
        [added] = [match for match in changed if match.new]
        line, hunk = edits.locate(added)
        assert new[line - 1] == "    edited = 1" and any("edited = 1" in row for row in hunk)
        assert len(changed) <= 2 and all(edits.locate(match)[1] for match in changed)
