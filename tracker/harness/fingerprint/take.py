"""Takes a case's fingerprint."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.fingerprint.cupti import CuptiRecorder
from tracker.harness.fingerprint.instructions import instruction_offsets
from tracker.harness.fingerprint.launches import Launch, Recorder
from tracker.harness.fingerprint.line_counts import SourceFolders, count_by_line
from tracker.harness.fingerprint.triton_hook import TritonRecorder
from tracker.harness.process.messages import Fingerprint
from tracker.harness.timing.rounds import Round
from tracker.model.kernel_code import LONGEST_NAME, KernelCode
from tracker.names.digests import digest_of

_SEED = 0  # the same for every commit, since a launch may depend on the data
_MOST_DESCRIBED = 24
_DISASSEMBLERS = 4  # each takes 0.4 s to start


def start_recorder() -> Recorder:
    if not torch.version.hip:
        try:
            return CuptiRecorder()
        except (OSError, AttributeError):
            pass
    return TritonRecorder()


def record_launches(recorder: Recorder, case: CaseDefinition, device: torch.device) -> list[Launch]:
    """Empty where some code was not seen, or two recordings launch different things."""
    return stable_part(record_call(recorder, case, device), record_call(recorder, case, device)) or []


def fingerprint_of(
    launches: Sequence[Launch], arch: str, cache: Path, folders: SourceFolders
) -> Fingerprint | None:
    """With no `arch`, a kernel's instructions are given only if they have been counted before."""
    if not launches:
        return None
    work = [launch for launch in launches if launch.is_work]
    counts = Counter(_identity(launch) for launch in work)
    kernels = list({_identity(launch): launch for launch in work if launch.grid}.values())[:_MOST_DESCRIBED]
    with ThreadPoolExecutor(_DISASSEMBLERS) as threads:
        described = list(
            threads.map(
                lambda launch: _describe(launch, counts[_identity(launch)], arch, cache, folders), kernels
            )
        )
    return Fingerprint(digest_of_launches(launches), len(work), described)


def record_call(recorder: Recorder, case: CaseDefinition, device: torch.device) -> list[Launch]:
    round_ = Round(case, device, _SEED)
    if case.has_new_inputs:
        round_.call()  # as in timing, the first call on new inputs is no sample
    round_.before_call()
    with recorder.recording() as launches:
        round_.run()
    torch.cuda.synchronize()
    return launches


def stable_part(one: Sequence[Launch], other: Sequence[Launch]) -> list[Launch] | None:
    """Less the scalars that differ, such as a step's number."""
    if any(launch.code is None for launch in one) or list(map(_identity, one)) != list(map(_identity, other)):
        return None
    return [
        replace(first, scalars=dict(sorted(first.scalars.items() & second.scalars.items())))
        for first, second in zip(one, other, strict=True)
    ]


def digest_of_launches(launches: Sequence[Launch]) -> str:
    """Names are left out, since a compiler may put a file's path into one. Streams count by first use."""
    streams = {
        stream: number for number, stream in enumerate(dict.fromkeys(launch.stream for launch in launches))
    }
    steps = [(_identity(launch), streams[launch.stream], launch.scalars) for launch in launches]
    return digest_of(steps, 16)


def _identity(launch: Launch) -> tuple[object, ...]:
    return launch.code, launch.grid, launch.block, launch.shared_memory, launch.attributes


def _describe(launch: Launch, count: int, arch: str, cache: Path, folders: SourceFolders) -> KernelCode:
    code = (launch.code or b"").hex()[:16]
    offsets = instruction_offsets(launch.text, code, arch, cache)
    return KernelCode(
        name=launch.name[:LONGEST_NAME],
        code=code,
        launches=count,
        grid=list(launch.grid),
        block=list(launch.block),
        shared_memory=launch.shared_memory,
        registers=launch.registers,
        local_memory=launch.local_memory,
        occupancy=launch.occupancy,
        scalars={str(position): value for position, value in launch.scalars.items()},
        instructions={kind: len(found) for kind, found in offsets.items()},
        lines=count_by_line(offsets, launch.line_table, folders, cache),
    )
