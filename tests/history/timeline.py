"""Writes made-up histories into a real store."""

import time

import numpy as np

from tracker.history.history import History
from tracker.model.facts import Attempt, Commit, Measurement, Outcome, Plan, Purpose, new_run_id
from tracker.model.records import TrunkTip
from tracker.project.project import Project

HOUR = 3600


def noisy(*levels, noise=0.002, seed=0):
    """`noisy((30, 1.0), (10, 1.05))` is 30 points about 1 and then 10 about 1.05."""
    exact = np.concatenate([np.full(count, level) for count, level in levels])
    return list(exact * np.exp(np.random.default_rng(seed).normal(0, noise, len(exact))))


class Timeline:
    """A trunk of commits c0, c1, …, an hour apart and ending now."""

    def __init__(self, root, length=0, subjects=None):
        self.root = root
        self.start = time.time() - length * HOUR
        self.store = self.project().store
        self.grow(length, subjects)

    def project(self):
        return Project.open(folder=self.root)

    def history(self):
        return History(self.project())

    def grow(self, length, subjects=None):
        self.store.add_commits(
            Commit(
                id=f"c{n}",
                parents=[f"c{n - 1}"] if n else [],
                subject=(subjects or {}).get(n, f"Change {n}"),
                time=self.start + n * HOUR,
            )
            for n in range(length)
        )
        self.store.add_record(TrunkTip(f"c{length - 1}", "main"))

    def add(self, case, values, *, metric="time", unit="s", better="lower", repeats=1, **fields):
        """`values`: a list, or a dict by position, of values, outcomes and None. Fields may be functions."""
        run = fields.pop("run", new_run_id())
        attempts = []
        for position, value in values.items() if isinstance(values, dict) else enumerate(values):
            own = {"commit": f"c{position}", "target": "h100", "suite": "kernels", "run": run}
            own["started"] = self.start + position * HOUR
            own |= {key: field(position) if callable(field) else field for key, field in fields.items()}
            for repeat in range(0 if value is None else repeats):
                if isinstance(value, Outcome):
                    attempts.append(Attempt(case=case, outcome=value, message=f"it {value}", **own))
                else:
                    found = Measurement(metric, value * (1 + 0.001 * (repeat - repeats // 2)), unit, better)
                    attempts.append(Attempt(case=case, outcome=Outcome.PASSED, measurements=[found], **own))
        self.store.add_attempts(attempts)
        return run

    def plan(self, position, cases, *, target="h100", complete=True, purpose=Purpose.RUN):
        suites = ["kernels"] * len(cases)
        own = {"run": new_run_id(), "commit": f"c{position}", "target": target, "started": time.time()}
        self.store.add_plans([Plan(cases=cases, suites=suites, complete=complete, purpose=purpose, **own)])
