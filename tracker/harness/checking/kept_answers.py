"""Tells a call that keeps its answer from one that only prepares something on its first call.

Both do less work when they are repeated. So the inputs are changed in place: a call that keeps its answer
then either returns the old one, or does all its work again. Such a call is timed only on new inputs.
"""

import contextlib
from typing import Any

import torch

from tracker.harness.checking.outputs import digest_of, reachable_from, tensors_in
from tracker.harness.timing.hardware import Hardware
from tracker.harness.timing.rounds import Round

_SCALES = (0.75, 0.625, 0.875)  # several tries, since a busy host can slow any one call


def keeps_its_answer(round_: Round, device: Hardware, *, is_suspected: bool = True) -> bool:
    """`round_` has not been called yet.

    Unless its times have made it suspected, the same answer proves nothing: work in place may give it too.
    """
    held = [
        own.data for own in reachable_from(round_.run, round_.workload.reset) if isinstance(own, torch.Tensor)
    ]
    held = [own for own in held if own.is_floating_point() and own.layout is torch.strided]
    round_.before_call()
    before = digest_of(held)
    result = round_.run()
    written = [own for own, old, new in zip(held, before, digest_of(held), strict=True) if old != new]
    answers = [digest_of([result, written])]
    outputs = {_storage(own) for own in (*tensors_in(result), *written) if own.layout is torch.strided}
    inputs = [(own, own.clone()) for own in held if _storage(own) not in outputs]

    def note_answer(_: Round, result: Any) -> None:
        answers.append(digest_of([result, written]))

    def is_kept(scale: float) -> bool:
        for tensor, original in inputs:
            with contextlib.suppress(RuntimeError):  # an expanded tensor cannot be written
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
            with contextlib.suppress(RuntimeError):
                tensor.copy_(original)


def _storage(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
