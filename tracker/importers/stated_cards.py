"""Files the results of a file that names its GPU, and no target, under that GPU's target."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from tracker.importers.parsing.origin import add_to_origin, is_gpu_name
from tracker.importers.pending import PendingFile
from tracker.importers.splits import Splits
from tracker.model.facts import Attempt
from tracker.store import Store
from tracker.targets import name_of_device

UNKNOWN_TARGET = "unknown"


def use_stated_cards(store: Store, splits: Splits, files: Sequence[PendingFile]) -> None:
    """Series that began on the unknown target go on there. Then the card is a setting, as under --target."""
    by_card: dict[str, list[tuple[Attempt, PendingFile]]] = defaultdict(list)
    target_of = cache(name_of_device)
    for pending in files:
        for attempt in pending.attempts:
            device = attempt.environment.get("device", "")
            if not is_gpu_name(device):
                continue
            if pending.file.options.target:
                add_to_origin(attempt, {"target": target_of(device)})
            elif attempt.target == UNKNOWN_TARGET:
                by_card[target_of(device)].append((attempt, pending))
    for card, results in by_card.items():
        names = [splits.name_of(attempt, pending) for attempt, pending in results]
        begun = store.cases_with_attempts(names, UNKNOWN_TARGET) - store.cases_with_attempts(names, card)
        staying = {pending for name, (_, pending) in zip(names, results, strict=True) if name in begun}
        for attempt, pending in results:
            if pending in staying:
                add_to_origin(attempt, {"target": card})
            else:
                attempt.target = card
