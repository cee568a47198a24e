"""What needs no card: machine code as Triton compiles it for both vendors, and what is made of launches."""

import importlib.util
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.compiler import ASTSource  # noqa: E402

from tracker.harness.fingerprint.arguments import scalar_of  # noqa: E402
from tracker.harness.fingerprint.elf import cubin_kernels  # noqa: E402
from tracker.harness.fingerprint.evidence import assembly_of  # noqa: E402
from tracker.harness.fingerprint.instructions import disassemble, offsets_by_kind  # noqa: E402
from tracker.harness.fingerprint.launches import Launch  # noqa: E402
from tracker.harness.fingerprint.take import digest_of_launches, stable_part  # noqa: E402
from tracker.harness.fingerprint.triton_hook import TritonRecorder, launch_of  # noqa: E402

TARGETS = {"sm_90": GPUTarget("cuda", 90, 32), "gfx942": GPUTarget("hip", "gfx942", 64)}
KERNEL = """
import triton
import triton.language as tl

FACTOR = tl.constexpr(2.0)

@triton.jit
def helper(value):
    return value * FACTOR

@triton.jit
def kernel(x, y):
    at = tl.arange(0, 1024)
    tl.store(y + at, helper(tl.load(x + at)))
"""
EDITS = {
    "none": ("", ""),
    "moved": ("\nimport triton\n", "\n# Every line moves.\n\nimport triton\n"),
    "helper": ("value * FACTOR", "(value.to(tl.float64) / 3).to(tl.float32)"),
    "constant": ("2.0", "3.0"),
}


def load(path, text, name="kernel"):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location("library", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return getattr(module, name)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Each edit in a checkout of its own, through one cache, as on a node."""
    found = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        for edit, (old, new) in EDITS.items():
            kernel = load(tmp_path_factory.mktemp(edit) / "library.py", KERNEL.replace(old, new, 1))
            aligned = {(index,): [["tt.divisibility", 16]] for index in (0, 1)}
            for arch, target in TARGETS.items():
                found[edit, arch] = triton.compile(
                    ASTSource(kernel, {"x": "*fp32", "y": "*fp32"}, {}, aligned), target
                )
        yield found


def launch(compiled):
    text = b"".join(own.text for own in cubin_kernels(compiled.asm.get("cubin", b"")).values())
    return replace(launch_of(compiled, (1,), []), text=text)


@pytest.mark.parametrize("arch", TARGETS)
def test_only_a_change_of_code_shows_and_a_shared_cache_never_gives_another_commits(compiled, arch):
    codes = {edit: launch(compiled[edit, arch]).code for edit in EDITS}
    assert codes["none"] == codes["moved"] is not None
    assert len({codes["none"], codes["helper"], codes["constant"]}) == 3


def test_instructions_are_counted_by_kind(compiled):
    plain, wide = (
        offsets_by_kind(disassemble(launch(compiled[e, "sm_90"]).text, "sm_90")) for e in ("none", "helper")
    )
    assert len(plain["128-bit loads"]) == len(plain["128-bit stores"]) == 2
    assert "fp64 instructions" not in plain and wide["fp64 instructions"]


@pytest.mark.parametrize(("arch", "kinds"), [("sm_90", {"sass", "ptx"}), ("gfx942", {"amdgcn"})])
def test_assembly_differs_only_with_the_code(compiled, arch, kinds):
    plain, moved, changed = (
        assembly_of([launch(compiled[e, arch])], arch) for e in ("none", "moved", "helper")
    )
    assert plain.keys() == kinds and plain == moved
    assert all(plain[kind] != changed[kind] and "library.py" not in plain[kind] for kind in kinds)


def test_an_amd_kernels_descriptor_counts_and_its_name_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))

    def code(name, waves):
        kernel = load(tmp_path / f"{name}.py", KERNEL.replace("def kernel", f"def {name}"), name)
        source = ASTSource(kernel, {"x": "*fp32", "y": "*fp32"})
        return launch_of(triton.compile(source, TARGETS["gfx942"], {"waves_per_eu": waves}), (1,), []).code

    assert code("short", 1) == code("long" * 35, 1) != code("short", 4)


@pytest.mark.parametrize(("key", "is_known"), [("BLOCK", True), ("absent", False)])
def test_the_hook_gives_a_grid_its_defaults_and_never_raises(compiled, tmp_path, monkeypatch, key, is_known):
    kernel = load(tmp_path / "library.py", KERNEL.replace("x, y)", "x, y, BLOCK: tl.constexpr = 64)"))
    on_card = SimpleNamespace(n_regs=8, name="kernel", asm=(own := compiled["none", "gfx942"]).asm)
    on_card.metadata = own.metadata
    monkeypatch.setattr(type(kernel), "run", lambda *_, **__: on_card)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(cuda_stream=0, priority=0))
    with TritonRecorder().recording() as launches:
        kernel[lambda meta: (128 // meta[key],)](None, y=None, num_warps=4)
    assert [own.grid for own in stable_part(launches, launches) or ()] == [(2,)] * is_known


KERNELS = [Launch("a", b"a", 7, (4,), (128,), scalars={1: 100}), Launch("b", b"b", 7, (4,), (128,))]


@pytest.mark.parametrize(
    "change",
    [
        {"code": b"c"},
        {"grid": (5,)},
        {"block": (64,)},
        {"shared_memory": 8},
        {"scalars": {1: 101}},
        {"stream": 9},
    ],
)
def test_each_part_of_a_launch_counts(change):
    assert digest_of_launches([replace(KERNELS[0], **change), KERNELS[1]]) != digest_of_launches(KERNELS)


def test_order_counts_and_names_and_stream_numbers_do_not():
    assert digest_of_launches(KERNELS[::-1]) != digest_of_launches(KERNELS)
    assert digest_of_launches([replace(own, name="", stream=3) for own in KERNELS]) == digest_of_launches(
        KERNELS
    )


def test_what_is_unstable_or_unseen_is_unknown():
    counting = [replace(KERNELS[0], scalars={1: 101}), KERNELS[1]]
    assert stable_part(KERNELS, counting)[0].scalars == {}
    assert stable_part(KERNELS, KERNELS[:1]) is None
    assert stable_part(*[[replace(KERNELS[0], code=None)]] * 2) is None


@pytest.mark.parametrize(
    ("signature", "position", "value", "counts"),
    [
        ("triton_kernel", 0, 4096, True),
        ("triton_kernel", 0, 0x7F12_3456_7000, False),
        ("void f<pair<int, int> >(Functor<float, 2>, unsigned long)", 1, 4096, True),
        ("void f<pair<int, int> >(Functor<float, 2>, unsigned long)", 0, 4096, False),
        ("f(float const*)", 0, 0, False),
    ],
)
def test_only_plain_numbers_count_as_arguments(signature, position, value, counts):
    assert scalar_of(signature, position, value.to_bytes(8, "little")) == (value if counts else None)
