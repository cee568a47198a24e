"""Checkouts share Triton's cache, so a kernel's key must change whenever its binary would, and only then."""

import importlib
import itertools
import sys
import textwrap

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from tracker.harness.tuning.kernel_facts import complete_tritons_keys, kernel_facts

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")

SETTINGS = """
    import dataclasses, enum, triton.language as tl
    SCALE = tl.constexpr({by_module})
    DEFAULT = tl.constexpr({by_default})
    FACTORS = {{"only": {by_table}}}

    class Mode(enum.Enum):
        PLAIN = {by_enum}

    @dataclasses.dataclass
    class Tile:
        rows: int
        @property
        def size(self):
            return self.rows * {by_property}
    TILE = Tile({by_object})
"""
KERNELS = """
    {padding}
    import triton, triton.language as tl
    from triton.language import core
    import settings

    @core.extern
    def scaled(x, _semantic=None):
        text = "mul.f32 $0, $1, {by_extern}.0;"
        return core.inline_asm_elementwise(text, "=f,f", [x], tl.float32, True, 1, _semantic=_semantic)

    @triton.constexpr_function
    def factor():
        from_settings = settings.FACTORS["only"] * settings.Mode.PLAIN.value
        return from_settings * settings.TILE.size

    DEFAULT = settings.DEFAULT

    @triton.jit
    def helper(x, by: tl.constexpr = DEFAULT):
        return x * by

    OFFSET = 1

    @triton.constexpr_function
    def offset():
        return OFFSET * {by_argument}

    @triton.jit
    def shifted(x):
        return x + offset()

    @triton.jit
    def kernel(pointer, finish: tl.constexpr):
        x = scaled(helper(tl.load(pointer)))
        tl.store(pointer, finish(x * settings.SCALE * factor()))

    def unused():
        return {unused}
"""
WAYS = (
    "by_module",
    "by_default",
    "by_table",
    "by_enum",
    "by_property",
    "by_object",
    "by_extern",
    "by_argument",
)
FOLDERS = itertools.count()


@pytest.fixture
def check_out(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(ASTSource, "hash", ASTSource.hash)  # so that it is put back
    complete_tritons_keys()

    def load(**edits):
        folder = tmp_path / str(next(FOLDERS))
        folder.mkdir()
        values = dict.fromkeys((*WAYS, "unused"), 3) | {"padding": ""} | edits
        for name, text in (("settings", SETTINGS), ("kernels", KERNELS)):
            (folder / f"{name}.py").write_text(textwrap.dedent(text).format(**values))
        monkeypatch.syspath_prepend(folder)
        module = importlib.import_module("kernels")
        del sys.modules["kernels"], sys.modules["settings"]
        return module

    return load


def compiled(module):
    signature = {"pointer": "*fp32", "finish": "constexpr"}
    source = ASTSource(module.kernel, signature, {"finish": module.shifted})
    return triton.compile(source, target=GPUTarget("cuda", 90, 32))


def instructions(kernel):
    return [line for line in kernel.asm["ptx"].splitlines() if ".f32" in line or ".b32" in line]


def test_every_edit_that_reaches_a_kernel_gives_another_binary(check_out):
    base = instructions(compiled(check_out()))
    stale = [way for way in WAYS if instructions(compiled(check_out(**{way: 5}))) == base]
    assert not stale


def test_another_checkout_shares_the_binary_unless_its_kernel_differs(check_out):
    assert compiled(check_out()).hash == compiled(check_out(unused=5)).hash


def test_a_kernel_that_moves_down_its_file_keeps_its_facts(check_out):
    assert kernel_facts(check_out().kernel) == kernel_facts(check_out(padding="\n\n").kernel)
