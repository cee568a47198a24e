"""A measured process. It obeys the node runner, one command at a time."""

import contextlib
import faulthandler
import gc
import importlib
import os
import platform
import resource
import secrets
import sys
import time
import traceback
import unittest
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from tracker.errors import InfraError, InputError
from tracker.harness import faults
from tracker.harness.autotune import Autotuning
from tracker.harness.cases import SuiteCase, load_cases
from tracker.harness.channel import Channel, Message
from tracker.harness.cpu import Cpu
from tracker.harness.gpu import Gpu
from tracker.harness.hardware import Hardware
from tracker.harness.isolation import ForeignImportError, ImportCheck
from tracker.harness.trial import Trial
from tracker.model import Outcome
from tracker.targets import Target, target_named


class Worker:
    _trial: Trial

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._settings = settings = channel.receive()
        _enter_checkout(settings)
        self._imports = ImportCheck(
            settings["checkout"], settings["import_folders"], settings["working_tree"]
        )
        self._suites: dict[tuple[str, str], dict[str, SuiteCase]] = {}
        self._card_seconds = 0.0

    def serve(self) -> None:
        while True:
            arguments = self._channel.receive()
            command = getattr(self, arguments.pop("kind"))
            try:
                if (reply := command(**arguments)) is not None:
                    self._channel.send("done", **reply)
            except unittest.SkipTest as skip:
                self._channel.send("fault", outcome=Outcome.SKIPPED, message=str(skip))
            except BaseException as error:
                self._report(error)

    def describe(self) -> Message:
        return {"environment": self._environment, "memory": self._device.memory()}

    def probe(self) -> Message:
        return {"contended": self._device.is_contended()}

    def list_cases(self, suite: str, target: str, arch: str) -> Message:
        listed = []
        for case in self._cases(suite, _target(target, arch)).values():
            quick = case.declaration.quick
            is_quick = bool(quick(case.params) if callable(quick) else quick)
            timeout = case.declaration.timeout
            listed.append({"name": case.name, "quick": is_quick, "source": case.source, "timeout": timeout})
        return {"cases": listed}

    def prepare(self, suite: str, name: str, target: str, arch: str, rehearse: bool) -> Message:
        hardware, autotuning = _target(target, arch), self._autotuning
        self._enter_phase("import")
        case = self._cases(suite, hardware).get(name)
        if case is None:
            raise InputError(f"{Path(suite).name} gives other cases each time that it is imported")
        declared = case.declaration
        if declared.skip and (reason := declared.skip(hardware, case.params)):
            raise unittest.SkipTest(reason)
        if declared.known_failure and (known := declared.known_failure(hardware, case.params)):
            self._channel.send("expect", **asdict(known))
        if rehearse:
            self._device.start_timer()  # before the case's time limit starts
        _reset_compiler()
        autotuning.reset()
        self._trial = trial = Trial(case, self._device)
        self._card_seconds, start = 0.0, time.perf_counter()
        output_sizes = trial.compile(self._enter_phase)
        compile_time = time.perf_counter() - start - self._card_seconds
        self._enter_phase("check")
        trial.check(output_sizes)
        self._imports.verify()
        if choices := autotuning.summary():
            trial.details["autotune"] = choices
        if rehearse:
            trial.rehearse()
        return {"compile_time": compile_time, "footprint": trial.footprint}

    def take_turn(self) -> Message:
        return {"more": self._trial.take_turn()}

    def finish(self) -> Message:
        return self._trial.finish() | {"details": self._trial.details} | self.probe()

    def release(self) -> None:
        """The one command with no answer: the runner goes on meanwhile."""
        vars(self).pop("_trial", None)
        gc.collect()
        self._device.release()

    @cached_property
    def _device(self) -> Hardware:
        return Gpu() if self._settings["gpu"] else Cpu()

    @cached_property
    def _environment(self) -> dict[str, str]:
        facts = self._device.environment() | {
            "torch": str(torch.__version__),
            "torch_commit": torch.version.git_version or "",
            "triton": getattr(sys.modules.get("triton"), "__version__", ""),
            "python": platform.python_version(),
        }
        return {name: fact for name, fact in facts.items() if fact}

    @cached_property
    def _autotuning(self) -> Autotuning:
        scope = repr([self._environment.get(name) for name in ("device", "torch", "triton")])
        return Autotuning(Path(self._settings["choices"]), scope, self._note, self._hold_card)

    def _cases(self, suite: str, target: Target) -> dict[str, SuiteCase]:
        if (suite, target.name) not in self._suites:
            self._suites[suite, target.name] = load_cases(Path(suite), target)
        return self._suites[suite, target.name]

    def _enter_phase(self, phase: str) -> None:
        self._channel.send("phase", phase=phase)

    def _note(self, activity: str) -> None:
        self._channel.send("note", activity=activity)

    @contextlib.contextmanager
    def _hold_card(self) -> Iterator[None]:
        """Waits until every other process is idle, and keeps them so."""
        start = time.perf_counter()
        self._ask_runner("want_card")
        yield
        self._ask_runner("leave_card")
        self._card_seconds += time.perf_counter() - start

    def _ask_runner(self, request: str) -> None:
        self._device.synchronize()
        self._channel.send(request)
        self._channel.receive()

    def _report(self, error: BaseException) -> None:
        stack = faults.frames(error)
        with contextlib.suppress(Exception):  # the benchmark may have closed or filled its output
            sys.stdout.flush()
            lines = traceback.format_list(stack) + traceback.format_exception_only(error)
            print("".join(lines), file=sys.stderr, flush=True)
        own = [frame for frame in stack if "site-packages" not in frame.filename]
        self._channel.send(
            "fault",
            outcome=faults.outcome_of(error),
            message=faults.headline(error),
            text=str(error)[:20_000],
            place=f"{Path(own[-1].filename).name}, line {own[-1].lineno}" if own else "",
            autotune=self._autotuning.summary() if "_autotuning" in vars(self) else "",
            misuse=isinstance(error, InputError),
            leak=isinstance(error, ForeignImportError),
        )


def _target(name: str, arch: str) -> Target:
    """Fills in what the card says of itself, where we have no datasheet."""
    target = target_named(name)
    if target.vendor or not arch:
        return target
    return replace(target, arch=arch, vendor="amd" if arch.startswith("gfx") else "nvidia")


def _enter_checkout(settings: dict[str, Any]) -> None:
    log = os.open(settings["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # dumping a GPU process takes minutes
    os.chdir(settings["checkout"])
    os.environ.update(settings["variables"])
    sys.dont_write_bytecode = True  # the checkout may be the user's working tree
    sys.path[:0] = settings["import_folders"]
    importlib.invalidate_caches()
    # A fork inherits its parent's random state, and every process should see other inputs.
    torch.manual_seed(secrets.randbits(63))
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch.cuda.is_initialized():
        raise InfraError("importing torch started CUDA, which does not survive a fork")


def _reset_compiler() -> None:
    """No case may inherit another's compiled code or dynamic shapes, or quietly run eagerly."""
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset()
        dynamo.config.suppress_errors = False
        dynamo.config.fail_on_recompile_limit_hit = True
