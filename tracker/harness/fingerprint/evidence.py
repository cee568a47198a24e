"""What an engineer takes away from a case: its kernels' assembly, and a trace of one call."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch

from tracker.harness.fingerprint.elf import cubin_kernels, hsaco_digest
from tracker.harness.fingerprint.instructions import disassemble
from tracker.harness.fingerprint.launches import Launch
from tracker.harness.fingerprint.triton_ptx import cached_binaries
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.rounds import Round

# What differs between two compilations of one kernel: places in the source, addresses and encodings.
_DEBUG_SECTIONS = re.compile(r"^\s*\.section\s+\.debug.*", re.MULTILINE | re.DOTALL)
_NOISE = re.compile(
    r"/\*.*?\*/|//.*|\s; .*|^;.*|^\s*\.(loc|file|cfi_\w+)\b.*|^(\$L__|\.L)(tmp|func_)\w+:", re.MULTILINE
)


def assembly_of(launches: Sequence[Launch], arch: str) -> dict[str, str]:
    """By kind: `sass`, `ptx` or `amdgcn`. Each kernel stands once, in the order of launching."""
    parts = defaultdict(list)
    for launch in {launch.code: launch for launch in launches if launch.grid}.values():
        for kind, text in {"sass": disassemble(launch.text, arch), **_from_tritons_cache(launch)}.items():
            lines = map(str.rstrip, _NOISE.sub("", _DEBUG_SECTIONS.sub("", text)).splitlines())
            if kept := [re.sub(r"^\s+", "    ", line) for line in lines if line]:
                parts[kind].append("\n".join([f"kernel {launch.name}", *kept, ""]))
    return {kind: "\n".join(texts) for kind, texts in parts.items()}


def _from_tritons_cache(launch: Launch) -> dict[str, str]:
    """Namesakes are told apart by their machine code."""
    for binary, kind in ((".cubin", "ptx"), (".hsaco", "amdgcn")):
        for path in cached_binaries(launch.name, binary):
            data = path.read_bytes()
            codes = (
                [kernel.digest for kernel in cubin_kernels(data).values()]
                if kind == "ptx"
                else [hsaco_digest(data)]
            )
            if launch.code in codes and (source := path.with_suffix(f".{kind}")).exists():
                return {kind: source.read_text()}
    return {}


def chrome_trace_of(round_: Round, device: Hardware) -> str:
    def call() -> None:
        round_.run()
        device.synchronize()

    activities = torch.profiler.supported_activities() if device.torch_device.type == "cuda" else None
    for _ in range(2):  # the first trace has the first call, and the profiler's own start
        round_.before_call()
        device.synchronize()
        with torch.profiler.profile(
            activities=activities or [torch.profiler.ProfilerActivity.CPU], record_shapes=True
        ) as profile:
            call()
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(str(path := Path(folder, "trace.json")))
        return path.read_text(errors="replace")
