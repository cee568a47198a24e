"""Matches what was accepted on pull requests with the changes that they later cause on the trunk."""

import math
import re
from collections.abc import Mapping, Sequence

from tracker.model.changes import Change, ResultChange, SeriesName, series_name
from tracker.model.facts import Commit
from tracker.model.records import PullRequestMerged, Record, SlowdownAccepted
from tracker.names.aliases import aliased

_PULL_REQUEST = re.compile(r"^Merge pull request #(\d+)\b|\(#(\d+)\)\s*$")
_CLEARLY_LARGER = 1.5  # times the accepted size, beyond the metric's threshold
# The trunk positions where a pull request landed, the accepted change, and the record.
_Landed = tuple[set[int], float | None, SlowdownAccepted]


def clearly_larger(change: float | None, accepted: float | None, threshold: float) -> bool:
    if change is None or accepted is None:
        return change is None and accepted is not None
    size, allowed = (abs(math.log(max(1 + value, 1e-9))) for value in (change, accepted))
    return size > _CLEARLY_LARGER * allowed + threshold


class Acceptances:
    """Accepted slowdowns and changed results, by the place on the trunk where their pull request landed."""

    def __init__(
        self, records: Sequence[Record], trunk: Sequence[Commit], aliases: Mapping[str, str]
    ) -> None:
        accepted = [record for record in records if isinstance(record, SlowdownAccepted)]
        places: dict[object, list[int]] = {}
        for place, commit in enumerate(trunk if accepted else ()):
            named = _PULL_REQUEST.search(commit.subject)
            number = [f"#{named[1] or named[2]}"] if named else []
            for key in (commit.id, *commit.parents[1:], (commit.author, commit.subject), *number):
                places.setdefault(key, []).append(place)
        positions = {commit.id: place for place, commit in enumerate(trunk if accepted else ())}
        links: dict[str, list[str]] = {}
        for merge in records:
            if isinstance(merge, PullRequestMerged):
                links.setdefault(merge.pull_request, []).extend(merge.commits)

        self._by_series: dict[SeriesName, list[_Landed]] = {}
        for record in reversed(accepted):
            keys = [f"#{record.pull_request}", record.head, *links.get(record.pull_request, ())]
            keys += [id_ for id_, _, _ in record.commits]
            landed = {place for key in keys for place in places.get(key, ())}
            # A rebase keeps only the author and title, which an older commit may share.
            rebased = (place for _, *key in record.commits for place in places.get(tuple(key), ()))
            if record.tip in positions:
                landed.update(place for place in rebased if place > positions[record.tip])
            else:
                landed.update(place for place in rebased if (trunk[place].time or 0) >= record.time - 1)
            for old_name, target, metric, size in record.series:
                name = aliased(old_name, aliases), target, metric
                self._by_series.setdefault(name, []).append((landed, size, record))

    def covering(self, change: Change) -> SlowdownAccepted | None:
        """Only a series that the pull request showed is covered."""
        accepted = self._by_series.get(series_name(change), [])
        if change.metric == "wall_time":  # a kernel that was allowed to be slower makes its call slower too
            accepted = accepted + self._by_series.get((change.case, change.target, "time"), [])
        for landed, size, record in accepted:
            is_there = any(change.reach.holds(place) for place in landed)
            if is_there and not clearly_larger(change.change, size, change.threshold):
                return record
        return None

    def covers_result(self, change: ResultChange) -> bool:
        for landed, _, _ in self._by_series.get(series_name(change), []):
            if any(map(change.span.holds, landed)):
                return True
        return False
