"""Tells a call that keeps its answer from one that only prepares something on its first call.

Both do less work when they are repeated. So the inputs are changed in place: a call that keeps its answer
then either returns the old one, or does all its work again. Such a call is timed only on new inputs.
"""

import contextlib
from typing import Any

import torch

from tracker.harness.checking.outputs import copy_of, digest_of, reachable_from, tensors_in
from tracker.harness.process.own_operators import own_operators
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.rounds import Round

_SCALES = (0.75, 0.625, 0.875)  # several tries, since a busy host can slow any one call


def keeps_its_answer(round_: Round, device: Hardware, *, is_suspected: bool = True) -> bool:
    """`round_` has not been called yet.

    Unless its times have made it suspected, the same answer proves nothing: work in place may give it too.
    """
    held = [
        value.data
        for value in reachable_from(round_.run, round_.workload.reset)
        if isinstance(value, torch.Tensor)
    ]
    held = [tensor for tensor in held if tensor.is_floating_point() and tensor.layout is torch.strided]
    round_.before_call()
    before = digest_of(held)
    result = round_.run()
    written = [tensor for tensor, old, new in zip(held, before, digest_of(held), strict=True) if old != new]
    answers = [digest_of([result, written])]
    outputs = {
        _storage(tensor) for tensor in (*tensors_in(result), *written) if tensor.layout is torch.strided
    }
    inputs = [(tensor, copy_of(tensor)) for tensor in held if _storage(tensor) not in outputs]

    def note_answer(_: Round, result: Any) -> None:
        answers.append(digest_of([result, written]))

    def is_kept(scale: float) -> bool:
        for tensor, original in inputs:
            with contextlib.suppress(RuntimeError), own_operators:  # an expanded tensor cannot be written
                tensor.copy_(original.float() * scale)
        del answers[1:]
        turn = device.take_turn(lambda: iter([round_]), first_calls_only=False)
        is_old_answer = bool(answers[0]) and answers[1] == answers[0]
        return (is_suspected and is_old_answer) or device.repeats_are_cheaper(turn)

    try:
        round_.on_result = note_answer
        return all(map(is_kept, _SCALES))
    finally:
        for tensor, original in inputs:  # the suite may keep them for its other cases
            with contextlib.suppress(RuntimeError), own_operators:
                tensor.copy_(original)


def _storage(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
