"""Sorts a kernel's instructions by kind, with the disassembler that Triton ships."""

import contextlib
import functools
import importlib.util
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

_LONGEST_TEXT = 2 << 20
_SECONDS = 20
_INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]+)\*/\s+(?:@!?U?P\w+\s+)?([A-Z][\w.]*)", re.MULTILINE)
_WIDTH = re.compile(r"[US]?(8|16|64|128|256)")
_MEMORY = {"LDG": "loads", "LD": "loads", "LDGSTS": "loads", "STG": "stores", "ST": "stores"}
_KINDS = {
    "local memory accesses": r"LDL|STL",
    "shared memory accesses": r"LDS|STS|LDSM|STSM",
    "bulk copies": r"UTMA\w+|UBLK\w+",
    "matrix instructions": r"\w*MMA",
    "atomics": r"ATOM\w*|RED|REDG",
    "fp64 instructions": r"DADD|DMUL|DFMA|DSETP|DMNMX",
    "special functions": r"MUFU",
    "conversions": r"[FI]2[FI]P?",
    "barriers": r"BAR|MEMBAR",
    "shuffles": r"SHFL",
    "branches": r"BRA|BRX|CALL",
}


def instruction_offsets(text: bytes, code: str, arch: str, cache: Path) -> dict[str, list[int]]:
    """Empty where there is no disassembler. `code` is the text's hash, under which the answer is kept."""
    kept = cache / f"{code}.offsets.json"
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(kept.read_text()))
    if offsets := offsets_by_kind(disassemble(text, arch) if arch else ""):
        with contextlib.suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(offsets))
    return offsets


def disassemble(text: bytes, arch: str) -> str:
    program = _nvdisasm()
    if not (program and 0 < len(text) <= _LONGEST_TEXT):
        return ""
    with tempfile.NamedTemporaryFile() as file:
        file.write(text)
        file.flush()
        for suffix in ("a", ""):  # sm_90a has the instructions of sm_90, and more
            command = [
                program,
                "--binary",
                f"SM{arch.removeprefix('sm_')}{suffix}",
                "--no-dataflow",
                file.name,
            ]
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                return subprocess.run(
                    command, capture_output=True, text=True, timeout=_SECONDS, check=True
                ).stdout
    return ""


def offsets_by_kind(listing: str) -> dict[str, list[int]]:
    """In rising order. `instructions` has those of every kind."""
    offsets = defaultdict(list)
    for offset, instruction in _INSTRUCTION.findall(listing):
        for kind in _kinds_of(instruction):
            offsets[kind].append(int(offset, 16))
    return dict(sorted(offsets.items()))


@functools.cache
def _kinds_of(instruction: str) -> tuple[str, ...]:
    opcode, *modifiers = instruction.split(".")
    if opcode == "NOP":
        return ()
    if opcode in _MEMORY:
        widths = [modifier.lstrip("US") for modifier in modifiers if _WIDTH.fullmatch(modifier)]
        bits = widths[0] if widths else "32"
        return "instructions", f"{bits}-bit {_MEMORY[opcode]}"
    for kind, opcodes in _KINDS.items():
        if re.fullmatch(opcodes, opcode):
            return "instructions", kind
    return ("instructions",)


def _nvdisasm() -> str | None:
    folders = os.get_exec_path()
    with contextlib.suppress(ValueError, ImportError):
        if (triton := importlib.util.find_spec("triton")) and triton.origin:
            folders.insert(0, str(Path(triton.origin).parent / "backends/nvidia/bin"))
    return shutil.which("nvdisasm", path=os.pathsep.join(folders))
