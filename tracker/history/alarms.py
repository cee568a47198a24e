"""Alarms for the targets, cases and figures whose results have stopped or were wrongly skipped."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from tracker.history.coverage import DAY, Coverage
from tracker.model.records import AlarmDecided, AlarmPartDecided, Record, SkipRefuted
from tracker.units import counted


@dataclass(frozen=True, kw_only=True)
class Alarm:
    id: str
    kind: str  # "silent", "vanished", "unreported" or "unforeseen"
    target: str
    commit: str | None  # the last with results
    message: str
    cases: Sequence[str] = ()
    metric: str = ""  # that its cases no longer report
    decisions: Sequence[AlarmDecided] = ()  # oldest first
    part_of: str | None = None  # the alarm from which triage took these cases

    @property
    def dismissed(self) -> AlarmDecided | None:
        if self.decisions and self.decisions[-1].state != "open":
            return self.decisions[-1]
        return None


def alarm_id(*about: str | None) -> str:
    return hashlib.sha256(" ".join(map(str, about)).encode()).hexdigest()[:8]


class AlarmBuilder:
    def __init__(self, records: Sequence[Record], spellings: Callable[[str, str], Iterable[str]]) -> None:
        """`spellings` gives the names under which a target's results at a commit are stored."""
        self._spellings = spellings
        self._decisions: dict[str, list[AlarmDecided]] = {}
        self._parts: dict[tuple[str, str], str] = {}  # the id that took a case from an alarm
        for record in records:
            if isinstance(record, AlarmDecided):
                self._decisions.setdefault(record.id, []).append(record)
            if isinstance(record, AlarmPartDecided):
                self._parts |= {(record.part_of, case): record.id for case in record.cases}
        self._shown = {id_: decisions[-1].shown for id_, decisions in self._decisions.items()}

    def silent(self, coverage: Coverage, now: float) -> Alarm:
        target, last = coverage.target, next(reversed(coverage.measured), None)
        silence = "yet"
        if coverage.newest is not None:
            silence = f"for {counted(int((now - coverage.newest) / DAY), 'day')}"
        id_ = self._lasting_id("silent", target, last)
        return Alarm(
            id=id_,
            kind="silent",
            target=target,
            commit=last,
            message=f"{target} has sent no result {silence}",
            decisions=self._decisions.get(id_, ()),
        )

    def of_cases(self, target: str, commit: str, cases: Iterable[str], metric: str = "") -> list[Alarm]:
        """For the cases that last ran at a commit, or last had that metric there."""
        if metric:
            kind, whole = "unreported", alarm_id("unreported", target, commit, metric)
        else:
            kind, whole = "vanished", self._lasting_id("vanished", target, commit)
        verbs = (f"reports {metric}", f"report {metric}") if metric else ("runs", "run")
        like = Alarm(id=whole, kind=kind, target=target, commit=commit, message="", metric=metric)
        return self._with_parts(like, cases, lambda many: f"no longer {verbs[many]} on {target}")

    def unforeseen(self, refuted: SkipRefuted) -> list[Alarm]:
        target, commit = refuted.target, refuted.previous
        id_ = alarm_id("unforeseen", target, commit, refuted.commit)
        like = Alarm(id=id_, kind="unforeseen", target=target, commit=commit, message="")
        words = "changed on {} while skipped as untouched, and will always be run from now on"
        return self._with_parts(like, refuted.cases, lambda _: words.format(target))

    def _with_parts(self, like: Alarm, cases: Iterable[str], words: Callable[[bool], str]) -> list[Alarm]:
        """`words` follow the count of cases, and are told whether there are several."""
        alarms = []
        for (id_, part_of), members in self._divided(like.id, sorted(cases)).items():
            message = f"{counted(len(members), 'case')} {words(len(members) > 1)}"
            decisions = self._decisions.get(id_, ())
            alarms.append(
                replace(like, id=id_, message=message, cases=members, decisions=decisions, part_of=part_of)
            )
        return alarms

    def _divided(self, id_: str, cases: Sequence[str]) -> dict[tuple[str, str | None], list[str]]:
        """The cases, by their alarm's id and that of the alarm that they were taken from."""
        divided: dict[tuple[str, str | None], list[str]] = {}
        while cases:
            shown = self._shown.get(id_)
            covered = set(cases if shown is None else shown)
            later = []
            for case in cases:
                if (id_, case) in self._parts:
                    divided.setdefault((self._parts[id_, case], id_), []).append(case)
                elif case in covered:
                    divided.setdefault((id_, None), []).append(case)
                else:
                    later.append(case)
            id_, cases = alarm_id(id_, "later"), later  # a decision covers only the cases that it lists
        return divided

    def _lasting_id(self, kind: str, target: str, commit: str | None) -> str:
        """A decision that lists no cases may have its id from a card's full name, as that was stored."""
        id_ = alarm_id(kind, target, commit)
        if commit and id_ not in self._decisions and None in self._shown.values():
            for spelling in self._spellings(target, commit):
                if alarm_id(kind, spelling, commit) in self._decisions:
                    return alarm_id(kind, spelling, commit)
        return id_
