"""The `Cluster` interface without Ray. Its devices are real ones on this machine, or scripted."""

import contextlib
import os
import socket
import threading

from tracker.cluster.interface import Priority
from tracker.cluster.nodes import LostError, Node
from tracker.errors import InfraError
from tracker.machine.locks import host_lock
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import AttemptEnded, Case, DeviceId, DeviceInfo, Listing, Progress
from tracker.node.device import Device


class FakeCluster:
    """Grants each lease on the first node that has room, as Ray would."""

    def __init__(self, nodes, make_device, *, embedded=False):
        self.alive, self.make_device, self.is_embedded = list(nodes), make_device, embedded
        self.priority, self.stop = Priority.COMMAND, threading.Event()
        self.others, self.leases, self.demands = [], [], []
        self.cannot_start = set()  # names of nodes on which an actor dies before it has said where it is
        self.lock = threading.Lock()

    @contextlib.contextmanager
    def open(self, address, priority, stop):
        self.priority, self.stop = priority, stop
        yield self

    def nodes(self):
        return list(self.alive)

    def other_leases(self, *, gpu):
        return list(self.others)

    def lease(self, request):
        self.leases.append(FakeLease(self, request))
        return self.leases[-1]

    @contextlib.contextmanager
    def demand(self, selector, *, gpu):
        self.demands.append(dict(selector))
        yield

    def sole_claim(self, what):
        return host_lock(what)

    def free_devices(self, node, gpu):
        every = [DeviceId(node.name, str(n)) for n in range(node.gpus)] if gpu else [DeviceId(node.name)]
        every = every[sum(entry.granted and node.id in entry.nodes for entry in self.others) :]
        return [device for device in every if device not in {lease.device for lease in self.leases}]


class FakeLease:
    def __init__(self, cluster, request):
        self.cluster, self.request, self.nodes, self.device = cluster, request, request.nodes, None
        self._device = None

    def is_ready(self):
        with self.cluster.lock:
            for node in [] if self.device else self.nodes:
                if node.name in self.cluster.cannot_start:
                    raise LostError("the node or its Ray worker was lost")
                if free := self.cluster.free_devices(node, self.request.gpu):
                    self.nodes, self.device = [node], free[0]
                    self._device = self.cluster.make_device(self.device, lambda event: self._on_event(event))
                    break
        return self._device is not None

    def call(self, call, on_event):
        self._on_event = on_event
        return call.run(self._device)

    def end_processes(self):
        if self._device:
            self._device.close()
        self._device = None

    def close(self):
        self.end_processes()
        self.cluster.leases.remove(self)


@contextlib.contextmanager
def this_machine(address, priority, stop):
    def make_device(_, emit):
        device = Device(gpu=None, emit=emit)
        threading.Thread(target=lambda: stop.wait() and device.stop.set(), daemon=True).start()
        return device

    node = Node("local", socket.gethostname(), os.cpu_count(), 0, {})
    with FakeCluster([node], make_device, embedded=True).open(address, priority, stop) as cluster:
        yield cluster


class ScriptedDevice:
    """`script(device, case)` gives each attempt's outcome, or raises the device's fault."""

    def __init__(self, device, emit, cases, script, target="h100"):
        self.device, self.emit, self.cases, self.script, self.target = device, emit, cases, script, target

    def close(self):
        pass

    def has(self, spec):
        return True

    def describe(self, spec):
        return DeviceInfo(self.target, {"device": self.target.upper()})

    def list_cases(self, specs, target, spared):
        return [Listing([Case(str(n), "suite", file="suite.py") for n in range(self.cases)]) for _ in specs]

    def measure(self, request):
        for index, item in enumerate(request.items):
            self.emit(Progress("measuring", item.case.name))
            for _ in range(request.retries + 1):
                outcome = self.script(self.device, int(item.case.name)) or Outcome.PASSED
                report = AttemptReport(case=item.case.name, suite="suite", outcome=outcome, duration=1.0)
                self.emit(AttemptEnded(index, report))
                if outcome is Outcome.PASSED:
                    break
        return []


def broken(message="No space left on device"):
    raise InfraError(message)
