"""What a measurement needs of the device that it runs on. The defaults suit one with nothing to manage."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import torch

from tracker.harness.process.messages import MemoryUse
from tracker.harness.process.own_operators import own_operators
from tracker.harness.timing.rounds import Round
from tracker.harness.timing.sensors import Sensors
from tracker.harness.timing.turns import Turn
from tracker.model.facts import Measurement

_QUIET_SECONDS = 2


class Hardware(ABC):
    torch_device: torch.device
    sensors = Sensors()
    turn_seconds: float  # no round begins after this long
    brief_turn_seconds: float
    snapshot_bytes = 2 << 30  # the most of a script's inputs that are kept, to be put back before each call
    most_rounds: int  # in a turn

    @abstractmethod
    def environment(self) -> dict[str, str]: ...

    @abstractmethod
    def start_timer(self) -> str:
        """Returns the timer's name. The first call may take seconds."""

    @abstractmethod
    def memory_need(self) -> int:
        """The most memory that the case has needed."""

    @abstractmethod
    def take_turn(
        self, new_rounds: Callable[[], Iterator[Round]], *, first_calls_only: bool, brief: bool = False
    ) -> Turn: ...

    @abstractmethod
    def repeats_are_cheaper(self, turn: Turn) -> bool:
        """Whether the first call on new inputs clearly does more than the calls that follow it."""

    @abstractmethod
    def shuffle_memory(self) -> list[torch.Tensor]:
        """Padding of random size. While it is held, new tensors land at other addresses."""

    def memory(self) -> tuple[int, int]:
        """Free and total bytes; zeros where the device has no memory of its own."""
        return 0, 0

    def memory_use(self) -> MemoryUse:
        """Zeros where it is not counted."""
        return MemoryUse()

    def is_contended(self) -> bool:
        """Whether a process that is not ours is using the device."""
        return False

    def await_quiet(self) -> None:
        """Lets the kernels end that other processes had queued before they were stopped."""
        deadline = time.monotonic() + _QUIET_SECONDS
        while self.is_contended() and time.monotonic() < deadline:
            continue

    def synchronize(self) -> None:
        return None

    def release(self) -> None:
        """Gives back what the last case held."""
        return

    def trim(self) -> None:
        """Gives back spare memory, where there is much of it."""
        return

    @own_operators
    def poison(self, sizes: Sequence[int]) -> None:
        """Fills free memory with NaN, so that an output which is never written cannot look right."""
        blocks = [torch.full((size,), 0xFF, dtype=torch.uint8, device=self.torch_device) for size in sizes]
        del blocks

    def rehearse(self, new_round: Callable[[], Round]) -> list[Measurement]:
        """Gets ready to time a case, while other processes may be using the device."""
        return []

    def wall_times(self, rounds: Iterator[Round], *, brief: bool) -> list[float]:
        """Samples of `wall_time`, where that is not `time` itself."""
        return []
