"""The random generators of Python, NumPy and torch, as one."""

import random
import sys

import torch


def seed_generators(seed: int) -> None:
    """Not `torch.manual_seed`, which takes ten times as long."""
    seed %= 1 << 32
    random.seed(seed)
    torch.default_generator.manual_seed(seed)
    for generator in torch.cuda.default_generators:  # none until CUDA has started
        generator.manual_seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed)


class RandomState:
    """As it is when this is made."""

    def __init__(self) -> None:
        self._python = random.getstate()
        generators = torch.default_generator, *torch.cuda.default_generators
        self._torch = [(generator, generator.get_state()) for generator in generators]
        self._numpy_random = sys.modules.get("numpy.random")
        self._numpy = self._numpy_random and self._numpy_random.get_state()

    def restore(self) -> None:
        random.setstate(self._python)
        for generator, state in self._torch:
            generator.set_state(state)
        if self._numpy_random:
            self._numpy_random.set_state(self._numpy)
