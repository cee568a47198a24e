"""What a trial needs of the device that it runs on. The defaults suit one with nothing to manage."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch

from tracker.harness.sensors import Sensors
from tracker.harness.timing import FreshCall, Turn
from tracker.model import Measurement


class Hardware(ABC):
    torch_device: torch.device
    sensors = Sensors()

    @abstractmethod
    def environment(self) -> dict[str, str]: ...

    @abstractmethod
    def start_timer(self) -> str:
        """Returns the timer's name. The first call may take seconds."""

    @abstractmethod
    def footprint(self) -> int:
        """The most memory that the case has needed."""

    @abstractmethod
    def take_turn(self, fresh_call: FreshCall) -> Turn: ...

    def memory(self) -> tuple[int, int] | None:
        """Free and total bytes, where the device has memory of its own."""
        return None

    def is_contended(self) -> bool:
        """Whether a process that is not ours is using the device."""
        return False

    def synchronize(self) -> None:
        return None

    def release(self) -> None:
        """Gives back what the last case held."""
        return

    def poison(self, sizes: Sequence[int]) -> None:
        """Fills free memory with NaN, so that an output which is never written cannot look right."""
        blocks = [torch.full((size,), 0xFF, dtype=torch.uint8, device=self.torch_device) for size in sizes]
        del blocks

    def rehearse(self, fresh_call: FreshCall) -> list[Measurement]:
        """Gets ready to time a case, while other processes may be using the device."""
        return []

    def wall_times(self, fresh_call: FreshCall) -> list[float]:
        """Samples of `wall_time`, where that is not `time` itself."""
        return []
