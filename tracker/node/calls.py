"""The calls that a command can make on a leased device, each with the type of its answer."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from tracker.model.facts import AttemptReport
from tracker.model.outputs import OutputsCompared
from tracker.model.work import (
    Case,
    CheckoutSpec,
    CommandOutput,
    CommandSpec,
    DeviceInfo,
    FirstPassRequest,
    Listing,
    MeasureRequest,
)
from tracker.node.device import Device

Answer = TypeVar("Answer")


class NodeCall(Generic[Answer]):
    def run(self, device: Device) -> Answer:
        raise NotImplementedError


@dataclass(frozen=True)
class HasCheckout(NodeCall[bool]):
    spec: CheckoutSpec

    def run(self, device: Device) -> bool:
        return device.has(self.spec)


@dataclass(frozen=True)
class Install(NodeCall[AttemptReport | None]):
    spec: CheckoutSpec
    archive: bytes

    def run(self, device: Device) -> AttemptReport | None:
        return device.install(self.spec, self.archive)


@dataclass(frozen=True)
class DescribeDevice(NodeCall[DeviceInfo]):
    spec: CheckoutSpec

    def run(self, device: Device) -> DeviceInfo:
        return device.describe(self.spec)


@dataclass(frozen=True)
class ListCheckouts(NodeCall[list[Listing]]):
    specs: tuple[CheckoutSpec, ...]
    target: str
    spared: frozenset[str] = frozenset()

    def run(self, device: Device) -> list[Listing]:
        return device.list_cases(self.specs, self.target, self.spared)


@dataclass(frozen=True)
class PassScripts(NodeCall[None]):
    request: FirstPassRequest

    def run(self, device: Device) -> None:
        device.pass_scripts(self.request)


@dataclass(frozen=True)
class RunCommand(NodeCall[CommandOutput]):
    spec: CheckoutSpec
    command: CommandSpec

    def run(self, device: Device) -> CommandOutput:
        return device.run_command(self.spec, self.command)


@dataclass(frozen=True)
class CollectEvidence(NodeCall[list[dict[str, str]]]):
    cases: tuple[tuple[CheckoutSpec, Case], ...]
    target: str

    def run(self, device: Device) -> list[dict[str, str]]:
        return device.collect_evidence(self.cases, self.target)


@dataclass(frozen=True)
class Measure(NodeCall[list[OutputsCompared | None]]):
    request: MeasureRequest

    def run(self, device: Device) -> list[OutputsCompared | None]:
        return device.measure(self.request)
