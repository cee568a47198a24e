"""Watches what a process runs, reads and compiles of the repository, while it is switched on."""

import contextlib
import functools
import itertools
import os
import re
import sys
import sysconfig
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from tracker.harness.footprint.cached_graphs import graph_of
from tracker.harness.footprint.call_hook import CallHook
from tracker.harness.footprint.held_kernels import HeldKernels
from tracker.harness.footprint.repository import OWN_PACKAGE, Function, Node, Repository
from tracker.machine.installed import is_installed
from tracker.model.footprints import (
    AT_IMPORT,
    PARTIAL,
    body_entry,
    code_entry,
    file_entry,
    folder_entry,
    signature_entry,
    variable_entry,
)

_TOOL = 4  # Python assigns it to nobody
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + "/", "<frozen ")
_CODE_READERS = re.compile(r"<frozen (importlib|zipimport)|/linecache\.py|/importlib[/_]metadata/")
_DYNAMO_CALL, _DYNAMO_COMPILE = "/torch/_dynamo/eval_frame.py", "/torch/_dynamo/convert_frame.py"
_COMPILERS = (_DYNAMO_COMPILE, "/torch/_inductor/compile_fx.py")  # the second compiles a backward pass later
_TRITON_LAUNCHERS = ("/triton/runtime/jit.py", "/triton/runtime/interpreter.py")
_OTHER_PROCESS = "/multiprocessing/popen_"
_ASKS_ABOUT_THE_MACHINE = re.compile(r"(\S*/)?((nvidia|rocm|amd)-smi|rocminfo|lscpu|uname)\b[^;&|`$]*")


@dataclass
class Segment:
    """What happened between two cuts."""

    nodes: dict[Node, int] = field(default_factory=dict)  # with the moment at which each first came
    launched: dict[int, tuple[int, Any]] = field(default_factory=dict)  # by id: a moment, and Triton's kernel
    cache_hits: list[Any] = field(default_factory=list)  # the cached functions that gave a kept result
    repeated: set[Node] = field(default_factory=set)  # by a library's timer, of a call that was measured
    runs_dynamo: bool = False
    graphs_saved: set[str] = field(default_factory=set)  # in Inductor's cache
    graphs_loaded: set[str] = field(default_factory=set)


class _Call(NamedTuple):
    function: Function | None
    moment: int
    is_importing: bool
    is_compiling: bool


class Tracer:
    def __init__(self, repository: Repository, *, gpu: bool) -> None:
        self.repository = repository
        # These two hold for the rest of the process. The second has what a compiler read, for one.
        self.at_import: set[Node] = set()
        self.lasting: set[Node] = set(map(code_entry, repository.imported_files()))
        self.used_by_compiler: set[Node] = set()
        self.written: set[str] = set()  # the entries of files
        self._segment = Segment()
        self._moments = itertools.count(1)
        self._calls: dict[int, _Call] = {}  # by the id of the frame, which must not be kept alive
        self._cached: MutableMapping[Any, int] = (
            weakref.WeakKeyDictionary()
        )  # functools' caches, and their hits
        self._is_on = self.is_repeating = False
        self._thread = threading.local()
        self._held_kernels = HeldKernels(repository)
        self._hook = CallHook(self._on_call, tool=_TOOL, gpu=gpu)
        self._watch_events()

    @contextlib.contextmanager
    def switched(self, *, on: bool) -> Iterator[None]:
        earlier = self._is_on
        self._switch(on)
        try:
            yield
        finally:
            self._switch(earlier)

    def _switch(self, on: bool) -> None:
        if on == self._is_on:
            return
        self._is_on = on
        for wrapper, hits in list(self._cached.items()):
            self._cached[wrapper] = wrapper.cache_info().hits
            if not on and self._cached[wrapper] != hits:
                self._segment.cache_hits.append(wrapper)
        if on:
            self._hook.switch_on()
        elif not self._hook.switch_off():
            self.lasting.add(PARTIAL)

    def cut(self) -> Segment:
        """Only while it is off."""
        segment, self._segment = self._segment, Segment()
        return segment

    def now(self) -> int:
        return next(self._moments)

    def moment_of(self, frame: FrameType) -> int | None:
        """When it started, if it is the repository's."""
        call = self._calls.get(id(frame))
        return call.moment if call and call.function and call.function.code is frame.f_code else None

    def _on_call(self, frame: FrameType) -> bool:
        try:
            return self._note_call(frame)
        except Exception:  # it would be raised in the benchmark
            self.lasting.add(PARTIAL)
            return True

    def _note_call(self, frame: FrameType) -> bool:
        code = frame.f_code
        if function := self.repository.function(code, frame.f_globals):
            is_import = code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
            self._calls[id(frame)] = call = self._note(function, frame.f_back, is_import=is_import)
            if not call.is_importing:
                self._note_kernels(self._held_kernels.of_call(function, frame))
            return True
        file = code.co_filename
        if file.endswith(_TRITON_LAUNCHERS):
            if code.co_name == "run":
                self._note_launch(frame.f_locals)
        elif file.endswith(_DYNAMO_CALL):
            self._segment.runs_dynamo = True
        elif _OTHER_PROCESS in file:
            self.lasting.add(PARTIAL)
        elif frame.f_globals is vars(functools):
            if code.co_name == "update_wrapper":
                self._note_wrapper(frame.f_locals)
        elif frame.f_globals is vars(os):
            if code.co_qualname == "_Environ.__getitem__" and self.repository.path_of(_asker(frame)):
                self._note(variable_entry(str(frame.f_locals["key"])), frame)
        else:
            return False
        return True

    def _note(self, node: Node, frame: FrameType | None, *, is_import: bool = False) -> _Call:
        """`frame` leads to the function of the repository that is behind it, if any is."""
        is_compiling = False
        while frame and self.moment_of(frame) is None:
            is_compiling |= frame.f_code.co_filename.endswith(_COMPILERS)
            frame = frame.f_back
        moment = self.now()
        if frame and (caller := self._calls[id(frame)]).function:
            caller.function.callees.add(node)
            is_import |= caller.is_importing
            is_compiling |= caller.is_compiling
        if is_compiling:  # a later call may reuse the graph
            self.used_by_compiler.add(node)
        if is_import:
            self.at_import.add(node)
        elif self.is_repeating:
            self._segment.repeated.add(node)
        else:
            self._segment.nodes.setdefault(node, moment)
        return _Call(node if isinstance(node, Function) else None, moment, is_import, is_compiling)

    def _note_launch(self, variables: dict[str, Any]) -> None:
        """A kernel may get its helpers as arguments."""
        arguments = [*variables.get("args", ()), *variables.get("kwargs", {}).values()]
        functions = filter(callable, [variables.get("self"), *arguments])
        # A grid's function may hold tensors, which must not be kept alive.
        self._note_kernels(value for value in functions if hasattr(value, "fn"))

    def _note_kernels(self, kernels: Iterable[Any]) -> None:
        for kernel in kernels:
            self._segment.launched.setdefault(id(kernel), (self.now(), kernel))

    def _note_wrapper(self, variables: dict[str, Any]) -> None:
        """A call that `functools` answers from its cache starts no Python function."""
        wrapper, module = variables["wrapper"], getattr(variables["wrapped"], "__module__", "")
        if type(wrapper).__name__ == "_lru_cache_wrapper" and self.repository.file_of_module(
            sys.modules.get(module)
        ):
            self._cached[wrapper] = 0

    def _watch_events(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._on_open,
            "compile": self._on_compile,
            "os.listdir": self._on_listing,
            "os.scandir": self._on_listing,
            "object.__getattr__": self._on_code_read,
            "subprocess.Popen": self._on_program,
            "os.posix_spawn": self._on_program,
            "os.system": self._on_program,
            "os.fork": self._on_program,
        }

        def on_event(event: str, arguments: tuple[Any, ...]) -> None:
            """Python cannot remove this hook, so it must be quick to do nothing."""
            if not self._is_on or event not in handlers:
                return
            if event == "object.__getattr__" and arguments[1] != "__code__":
                return
            if not getattr(self._thread, "is_busy", False):
                self._thread.is_busy = True
                try:
                    handlers[event](sys._getframe(1), *arguments)
                except Exception:  # it would be raised in the benchmark
                    self.lasting.add(PARTIAL)
                finally:
                    self._thread.is_busy = False

        sys.addaudithook(on_event)

    def _on_open(self, frame: FrameType, file: Any, mode: Any, flags: int) -> None:
        if not isinstance(file, int) and (graph := graph_of(os.fsdecode(file))):
            graphs = self._segment.graphs_saved if flags & os.O_WRONLY else self._segment.graphs_loaded
            graphs.add(graph)
            return
        if not (path := self._path_read(frame, file)):
            return
        if flags & os.O_WRONLY:
            self.written.add(file_entry(path))
        else:
            self._note(file_entry(path), frame)

    def _on_compile(self, frame: FrameType, source: Any, file: Any) -> None:
        """A module with a syntax error never runs, and mending it may change what its importer does."""
        is_import = frame.f_code.co_filename.startswith("<frozen importlib")
        if is_import and (path := self.repository.path_of(os.fsdecode(file))):
            self._note(body_entry(path, AT_IMPORT), frame)

    def _on_listing(self, frame: FrameType, folder: Any) -> None:
        if path := self._path_read(frame, folder or "."):
            self._note(folder_entry(path), frame)

    def _path_read(self, frame: FrameType, file: Any) -> str | None:
        """Unless it is read only to find code, or to show it in messages."""
        if isinstance(file, int) or not (path := self.repository.path_of(os.fsdecode(file))):
            return None
        asker = _asker(frame)
        readers = [inner.f_code.co_filename for inner in itertools.islice(_outwards(frame), 2)]
        is_code = path.endswith((".py", ".pyc")) or not os.path.isfile(file)  # noqa: PTH113
        is_incidental = is_code and any(map(_CODE_READERS.search, readers))
        is_quoted = path.endswith(".py") and "/torch/_dynamo/" in asker
        return None if is_incidental or is_quoted or asker.startswith(OWN_PACKAGE) else path

    def _on_code_read(self, frame: FrameType, value: Any, _: str) -> None:
        """Every compiler of Python has to ask a function for its code."""
        if not (isinstance(value, FunctionType) and (function := self.repository.function_of(value))):
            return
        readers = list(itertools.takewhile(lambda inner: self.moment_of(inner) is None, _outwards(frame)))
        asker = _asker(frame)
        if asker.startswith(OWN_PACKAGE) or "/triton/" in asker:  # whose launches tell more
            return
        if any(reader.f_code.co_filename.endswith(_DYNAMO_COMPILE) for reader in readers):
            self.used_by_compiler.add(function)
        elif frame.f_code.co_name == "findsource" or self.repository.path_of(asker):
            self.lasting.add(function)
        else:
            self._note(signature_entry(function.path, function.name), frame)

    def _on_program(self, frame: FrameType, program: Any = "", words: Any = (), *_: Any) -> None:
        """What another process runs and reads is unseen. An installed library's are its compilers."""
        words = [words] if isinstance(words, str | bytes | os.PathLike) else words or [program]
        command = " ".join(map(os.fsdecode, words)).removeprefix("/bin/sh -c ")
        runs_python = not command or bool(re.search(r"\.py\b| -m ", command))
        is_compiler = is_installed(_asker(frame)) and not runs_python
        if not (
            is_compiler or _asker(frame).startswith(OWN_PACKAGE) or _ASKS_ABOUT_THE_MACHINE.fullmatch(command)
        ):
            self._note(PARTIAL, frame)


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _asker(frame: FrameType) -> str:
    """The file of the nearest code that is not Python's own."""
    for outer in _outwards(frame):
        file = outer.f_code.co_filename
        if is_installed(file) or not file.startswith(_STANDARD_LIBRARY):
            return file
    return ""
