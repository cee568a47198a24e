"""One device on a node, held alone. It knows nothing of Ray, and `tracker list` uses it directly."""

import contextlib
import fcntl
import io
import os
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from tracker.errors import InfraError
from tracker.model import Attempt
from tracker.scheduling.checkouts import Checkout, wait_for_lock
from tracker.scheduling.errands import Errand, run_alone
from tracker.scheduling.jobs import Case, Code, Listing, Request
from tracker.scheduling.pool import Need, Pool
from tracker.scheduling.runner import Runner
from tracker.targets import name_of_device

_OPEN_CHECKOUTS = 8


class Device:
    def __init__(
        self,
        *,
        gpu: str | None,
        node: str = "",
        devices_on_node: int = 1,
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`gpu` is the card's index or id on its host; None for the CPU."""
        self.stop = threading.Event()
        self._gpu, self._report = gpu, report
        self._place = {"host": socket.gethostname(), "node": node}
        self._lock = None if gpu is None else _open_lock(gpu)
        lock = self._lock.fileno() if self._lock else None
        self._pool = Pool(gpu=gpu is not None, devices_on_node=devices_on_node, lock=lock, stop=self.stop)
        self._checkouts: dict[Code, Checkout] = {}
        self._environments: dict[Code, dict[str, str]] = {}
        self._compiles_are_slow = gpu is not None

    def close(self) -> None:
        self._pool.close()
        for checkout in self._checkouts.values():
            checkout.close()
        if self._lock:
            self._lock.close()

    def has(self, code: Code) -> bool:
        return self._checkout(code).is_ready

    def install(self, code: Code, archive: bytes) -> Attempt | None:
        self._report("building" if code.build else "unpacking")
        failure = self._checkout(code).install(archive)
        if failure:
            failure.environment = self._place
        return failure

    def describe(self, code: Code) -> dict[str, str]:
        """The environment that the code runs in, with the `target` that this device really is."""
        if code not in self._environments:
            if self._lock:
                # Ray forgets a job whose raylet has died, and knows nothing of a second Ray on the host.
                self._report("waiting for another run to leave the GPU")
                wait_for_lock(self._lock, fcntl.LOCK_EX, self.stop)
            self._report("starting torch")
            with self._errand(code) as errand:
                if not run_alone(errand, self.stop, "describe"):
                    raise InfraError(errand.attempt("").message)
            if self._gpu is not None and not self._environments:
                self._pool.fit_to_card(*errand.reply["memory"])
            self._environments[code] = self._place | errand.reply["environment"]
        environment = self._environments[code]
        return environment | {"target": "cpu" if self._gpu is None else name_of_device(environment["device"])}

    def list_cases(self, code: Code, target: str) -> Listing:
        checkout, listing = self._checkout(code), Listing()
        arch = self._environments.get(code, {}).get("arch", "")
        files: dict[str, str] = {}
        for file in checkout.suite_files():
            suite, path = Path(file).stem, str(checkout.suite_folder / file)
            with self._errand(code) as errand:
                if not run_alone(errand, self.stop, "list_cases", suite=path, target=target, arch=arch):
                    self._add_problem(listing, errand, file)
                    continue
            for fields in errand.reply["cases"]:
                case = Case(suite=suite, file=file, **fields)
                if (other := files.setdefault(case.name, file)) == file:
                    listing.cases.append(case)
                else:
                    listing.mistakes.append(f"{other} and {file} both have a case named {case.name}")
        return listing

    def measure(self, request: Request, target: str, emit: Callable[[int, Attempt], None]) -> None:
        checkouts = {code: self._checkout(code) for code in dict.fromkeys(job.code for job in request.jobs)}
        for code in checkouts:
            self.describe(code)
        self._pool.keep_only(checkouts.values())
        if request.fresh:
            self._pool.retire(self._pool.alive)
        runner = Runner(
            self._pool,
            target,
            checkouts,
            self._environments,
            self.stop,
            emit,
            self._report,
            self._compiles_are_slow,
        )
        runner.run(request)
        self._compiles_are_slow = runner.compiles_are_slow

    def _checkout(self, code: Code) -> Checkout:
        known = code in self._checkouts
        self._checkouts[code] = (
            self._checkouts.pop(code) if known else Checkout(code, self.stop)
        )  # newest last
        if len(self._checkouts) > _OPEN_CHECKOUTS:
            oldest = self._checkouts.pop(next(iter(self._checkouts)))
            self._pool.keep_only(self._checkouts.values())
            oldest.close()
        return self._checkouts[code]

    @contextlib.contextmanager
    def _errand(self, code: Code) -> Iterator[Errand]:
        errand = Errand(self._pool.claim([Need(self._checkout(code), "")])[0])
        try:
            yield errand
        finally:
            if errand.fault:
                self._pool.retire([errand.process])

    def _add_problem(self, listing: Listing, errand: Errand, file: str) -> None:
        """A suite that does not import is a failed case, named after its file."""
        problem, fault = errand.attempt(file), errand.fault or {}
        problem.suite, problem.environment = Path(file).stem, self._place
        if fault.get("misuse"):
            problem.message = f"{file}: {problem.message}"
            listing.mistakes.append(problem.message)
        elif problem.outcome.is_failure:
            place = f" ({fault['place']})" if fault.get("place") else ""
            problem.message = f"{file} cannot be imported: {problem.message}{place}"
        listing.problems.append(problem)


def _open_lock(gpu: str) -> io.BufferedReader:
    """Opened to read, so that another user's lock file serves too."""
    path = Path("/tmp" if Path("/tmp").is_dir() else tempfile.gettempdir(), f"kernel-tracker-gpu-{gpu}.lock")
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o644))
    return path.open("rb")
