"""A case on one set of inputs. A seed decides the inputs, and the random state of every call on them."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.checking.outputs import Digest, copy_of

_CALL_SEED_OFFSET = 1 << 31  # a call must not draw the very numbers that its inputs were made of


def seed_generators(seed: int) -> None:
    """Not `torch.manual_seed`, which takes ten times as long."""
    seed %= 1 << 32
    random.seed(seed)
    torch.default_generator.manual_seed(seed)
    for generator in torch.cuda.default_generators:  # none until CUDA has started
        generator.manual_seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed)


@contextlib.contextmanager
def keeping_random_state() -> Iterator[None]:
    own, numpy_random = random.getstate(), sys.modules.get("numpy.random")
    generators = torch.default_generator, *torch.cuda.default_generators
    states = [generator.get_state() for generator in generators]
    numpy_state = numpy_random and numpy_random.get_state()
    try:
        yield
    finally:
        random.setstate(own)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
        if numpy_random:
            numpy_random.set_state(numpy_state)


class Round:
    def __init__(
        self,
        case: CaseDefinition,
        device: torch.device,
        seed: int,
        on_result: Callable[["Round", Any], None] | None = None,
    ) -> None:
        seed_generators(seed)
        self.workload = case.build(device)
        self.seed, self.run, self.on_result = seed, self.workload.run, on_result
        self.digest: Digest | None = None  # of a result on these inputs

    def before_call(self) -> None:
        seed_generators(self.seed + _CALL_SEED_OFFSET)
        if self.workload.reset:
            self.workload.reset()

    def after_call(self, result: Any) -> None:
        """For a timer to call, outside the timed span."""
        if self.on_result:
            self.on_result(self, result)

    def call(self) -> Any:
        self.before_call()
        return self.run()

    def reference(self) -> Any:
        if self.workload.reference is None:
            return None
        self.before_call()
        return copy_of(self.workload.reference())
