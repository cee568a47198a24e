"""A case on one set of inputs. A seed decides the inputs, and the random state of every call on them."""

from collections.abc import Callable
from typing import Any

import torch

from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.checking.outputs import Digest, copy_of

OUTPUT_SEED = 0  # the same for every commit, so that their outputs can be compared
_CALL_SEED_OFFSET = 1 << 31  # a call must not draw the very numbers that its inputs were made of


class Round:
    def __init__(
        self,
        case: CaseDefinition,
        device: torch.device,
        seed: int,
        on_result: Callable[["Round", Any], None] | None = None,
    ) -> None:
        case.seed(seed)
        self._case = case
        self.workload = case.build(device)
        self.seed, self.run, self.on_result = seed, self.workload.run, on_result
        self.digest: Digest | None = None  # of a result on these inputs

    def before_call(self) -> None:
        self._case.seed(self.seed + _CALL_SEED_OFFSET)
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
