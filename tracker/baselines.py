"""The cases that their siblings are held against: with `provider=torch`, every case with that parameter."""

from collections.abc import Container, Sequence

from tracker.names.case_names import parameters_of, with_value


class Baselines:
    def __init__(self, settings: Sequence[str]) -> None:
        pairs = (setting.partition("=") for setting in settings)
        self.parameters = [(key.strip(), value.strip()) for key, _, value in pairs]

    def __bool__(self) -> bool:
        return bool(self.parameters)

    def is_baseline(self, case: str) -> bool:
        return any(
            f"{key}={value}" in case and parameters_of(case).get(key) == value
            for key, value in self.parameters
        )

    def baseline_of(self, case: str, among: Container[str]) -> str | None:
        """The sibling that differs only in a baseline's parameter. The first setting that has one wins."""
        if not self or self.is_baseline(case):
            return None
        parameters = parameters_of(case)
        siblings = (with_value(case, key, value) for key, value in self.parameters if key in parameters)
        return next((sibling for sibling in siblings if sibling in among), None)
