"""A measured process. It obeys the node runner, one command at a time."""

import contextlib
import faulthandler
import importlib
import os
import resource
import sys

from tracker.harness.process import messages
from tracker.harness.process.case_work import CaseWork
from tracker.harness.process.channel import Peer
from tracker.harness.process.generated_modules import run_own_generated_modules
from tracker.harness.process.messages import Message
from tracker.harness.process.own_operators import keep_own_operators
from tracker.harness.process.private_names import lacking_names
from tracker.harness.process.script_work import ScriptWork
from tracker.harness.process.suite_work import SuiteWork
from tracker.harness.tuning.kernel_facts import complete_tritons_keys


class Worker:
    def __init__(self, channel: Peer, settings: messages.WorkerSettings) -> None:
        _enter_checkout(settings)
        keep_own_operators()
        run_own_generated_modules()
        with contextlib.suppress(ImportError):  # Triton is optional
            complete_tritons_keys()
        self._work = CaseWork(channel, settings)
        self._suite = SuiteWork(self._work)
        self._script = ScriptWork(self._work, self.serve)

    def serve(self) -> messages.GoOn:
        """Obeys until a script is to go on. A script that stops in a call comes here again."""
        while not isinstance(command := self._work.receive(), messages.GoOn):
            try:
                reply = self._carry_out(command)
            except BaseException as error:
                reply = self._work.fault(error)
            if reply:
                self._work.reply(reply)
        return command

    def _carry_out(self, command: Message) -> Message | None:
        match command:
            case messages.Describe():
                return messages.Description(
                    self._work.environment | lacking_names(), *self._work.device.memory()
                )
            case messages.ProbeContention():
                return messages.Contention(self._work.device.is_contended())
            case messages.ListCases(file):
                return self._suite.list_suite(file)
            case messages.RunScript():
                return self._script.run_script(command)
            case messages.EndEarly():
                return self._script.end(is_early=True)
            case messages.Prepare() if self._work.stopped_in:
                return self._script.prepare_call(command, *self._work.stopped_in)
            case messages.Prepare():
                return self._suite.prepare_case(command)
            case messages.CountInstructions(arch):
                return self._work.fingerprint(arch)
            case messages.ShareOutputs():
                return self._work.share_outputs(command)
            case messages.TakeTurn(rounds, brief):
                with self._work.timing():
                    return self._work.measurement.take_turn(rounds, brief=brief)
            case messages.TakeHostTurn():
                with self._work.timing():
                    return self._work.measurement.take_host_turn()
            case messages.Finish() if self._work.stopped_in:
                return self._work.finish(command)
            case messages.Finish():
                return self._suite.finish_case(command)
            case messages.Release():
                self._suite.release()
        return None


def _enter_checkout(settings: messages.WorkerSettings) -> None:
    if settings.log:
        log = os.open(settings.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # dumping a GPU process takes minutes
    os.chdir(settings.checkout)
    os.environ.update(settings.variables)
    if settings.tree == settings.working_tree:
        sys.dont_write_bytecode = True
    sys.path[:0] = settings.import_folders
    importlib.invalidate_caches()
