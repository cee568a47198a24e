"""Works out each case's footprint from what the tracer saw.

A case depends on what ran for it, and on what earlier code in its process left behind: at import, in a cache
or a global, or in the variables of a script's functions that are still running.
"""

import inspect
import itertools
from collections import defaultdict
from collections.abc import Iterable
from types import FrameType

from tracker.harness.footprint import cached_graphs
from tracker.harness.footprint.repository import Function, Node
from tracker.harness.footprint.tracer import Segment, Tracer
from tracker.harness.footprint.unseen_callees import UnseenCallees
from tracker.model.footprints import (
    IMPORTS_BY_NAME,
    LOOKS_UP_NAMES,
    PARTIAL,
    Footprint,
    incidental_entry,
    reused_entry,
)
from tracker.source.effects import IMPORTERS, LOOK_UPS, Effects


class CaseFootprints:
    def __init__(self, tracer: Tracer, *, is_script: bool) -> None:
        """A suite's cases each run alone too, so one's use of another's settings is not followed."""
        self.tracer, self._repository, self._is_script = tracer, tracer.repository, is_script
        self._in_scope: dict[Node, int] = {}  # a script's set-up so far, with the moment at which each came
        self._scopes: set[int] = set()  # the moments at which the last call's callers started
        self._callers: set[Function] = set()  # of timing calls. What they collect is taken to be times
        self._everything: set[Node] = set()
        self._keepers: dict[Function, set[Node]] = defaultdict(set)  # with what may have fed each

    def end_set_up(self, callers: Iterable[FrameType]) -> None:
        """Once a function that made a timing call has returned, its set-up no longer counts."""
        frames = [
            frame for frame in callers if not frame.f_code.co_flags & inspect.CO_GENERATOR
        ]  # may go on later
        scopes = set(filter(None, map(self.tracer.moment_of, frames)))
        self._callers.update(filter(None, (self._repository.function(f.f_code, f.f_globals) for f in frames)))
        if ended := self._scopes - scopes:
            self._in_scope = {node: at for node, at in self._in_scope.items() if at < min(ended)}
        self._scopes = scopes
        for node, moment in self._take_segment().items():
            self._in_scope.setdefault(node, moment)

    def end_case(self, *, feeds_later_calls: bool = False) -> Footprint:
        segment = self._take_segment(is_of_timed_call=True)
        footprint = self._footprint({*segment, *self._in_scope})
        if feeds_later_calls:
            self._in_scope = segment | self._in_scope
        return footprint

    def keep_set_up(self) -> None:
        """For one whose result outlives the function that asked for it, as a shared fixture's does."""
        self.tracer.lasting.update(self._in_scope, self._take_segment())

    def end_listing(self) -> Footprint:
        """All that has run so far, which has decided what cases there are: a suite's import, or a script."""
        self._take_segment()
        self.tracer.lasting.update(self._everything)
        return self._footprint(set())

    def _take_segment(self, *, is_of_timed_call: bool = False) -> dict[Node, int]:
        segment = self.tracer.cut()
        runs_again = is_of_timed_call or not self._is_script  # a script's set-up is watched from end to end
        try:
            self._recall_graphs(segment)
            nodes = self._unseen_in(segment, runs_again=runs_again) | segment.nodes
            self._keep_graphs(segment, nodes)
        except Exception:  # the search looks into the benchmark's own objects, and must not fail it
            nodes = segment.nodes
            self.tracer.lasting.add(PARTIAL)
        self._everything.update(nodes, segment.repeated)
        for function in itertools.filterfalse(_is_module, _functions(segment.nodes)):
            effects = self._effects(function)
            if effects.stores or effects.remembers or effects.sets_process:
                is_shared = self._is_script and (effects.globals_written or effects.sets_process)
                self._keepers[function].update(nodes if is_shared else ())
        return nodes

    def _recall_graphs(self, segment: Segment) -> None:
        for graph in segment.graphs_loaded - segment.graphs_saved:
            self.tracer.used_by_compiler.update(cached_graphs.entries_of(graph))

    def _keep_graphs(self, segment: Segment, nodes: Iterable[Node]) -> None:
        for graph in segment.graphs_saved:
            cached_graphs.keep_entries(graph, self._entries_of_all(nodes))

    def _unseen_in(self, segment: Segment, *, runs_again: bool) -> dict[Node, int]:
        """Each has the moment of the first thing that leads to it."""
        unseen, moments = UnseenCallees(self._repository), dict[Node, int]()

        def note(moment: int) -> None:
            for node in _with_callees(unseen.take_new() - segment.nodes.keys()):
                moments.setdefault(node, moment)

        start = min(segment.nodes.values(), default=self.tracer.now())
        uses_graphs = segment.runs_dynamo or segment.graphs_saved or segment.graphs_loaded
        compiled = dict.fromkeys(self.tracer.used_by_compiler if uses_graphs else (), start)
        leads = [(moment, node) for node, moment in (compiled | segment.nodes).items()]
        for moment, lead in sorted([*leads, *segment.launched.values()], key=lambda pair: pair[0]):
            if isinstance(lead, Function):
                self._search_from(lead, unseen, runs_again=runs_again)
            else:
                unseen.add_objects([lead])
            note(moment)
        unseen.add_objects(segment.cache_hits)
        note(start)
        return moments | compiled

    def _search_from(self, function: Function, unseen: UnseenCallees, *, runs_again: bool) -> None:
        """One with a memory may take another branch when it runs again, unwatched."""
        effects = self._effects(function)
        if _is_module(function):  # whose statements mention all that it imports
            return
        has_memory = effects.globals_written or effects.attributes_written
        if runs_again and has_memory and function not in self._callers:
            unseen.add_all_in(function)
        else:
            unseen.add_wrapped_in(function)

    def _footprint(self, nodes: set[Node]) -> Footprint:
        keepers = dict(self._keepers)
        while reached := self._keepers_reached(keepers, nodes):
            nodes |= _with_callees(set(reached) - self._callers)
            for keeper in reached:
                nodes |= keepers.pop(keeper)
        used = nodes | self.tracer.lasting
        entries = self._entries_of_all(used | self.tracer.at_import)
        imported = {_entry_of(node) for node in self.tracer.at_import if not _is_module(node)}
        entries.update(map(incidental_entry, imported | (self.tracer.written & entries)))
        entries.update(map(reused_entry, imported.intersection(map(_entry_of, used))))
        return frozenset(entries)

    def _keepers_reached(self, keepers: Iterable[Function], nodes: set[Node]) -> list[Function]:
        """Those whose state these nodes may read."""
        mentioned: set[str] = set()
        for function in _functions(nodes):
            mentioned.update(function.code.co_names, function.code.co_freevars)
        reached = []
        for keeper in keepers:
            effects = self._effects(keeper)
            names = effects.globals_written | effects.attributes_written
            names |= {keeper.code.co_name} if effects.remembers else set()
            if keeper in nodes or names & mentioned or (effects.sets_process and self._is_script):
                reached.append(keeper)
        return reached

    def _entries_of_all(self, nodes: Iterable[Node]) -> set[str]:
        entries = set()
        for node in nodes:
            entries.update([node] if isinstance(node, str) else self._entries_of(node))
        return entries

    def _entries_of(self, function: Function) -> list[str]:
        entries = [function.entry]
        if not (LOOK_UPS | IMPORTERS).isdisjoint(function.code.co_names):  # spares parsing most files
            effects = self._effects(function)
            entries += [LOOKS_UP_NAMES] * effects.looks_up_names
            entries += [IMPORTS_BY_NAME] * effects.imports_by_name
        return entries

    def _effects(self, function: Function) -> Effects:
        effects = self._repository.effects(function)
        if effects is None:
            self.tracer.lasting.add(PARTIAL)
        return effects or Effects()


def _entry_of(node: Node) -> str:
    return node if isinstance(node, str) else node.entry


def _is_module(node: Node) -> bool:
    return isinstance(node, Function) and node.code.co_name == "<module>"


def _functions(nodes: Iterable[Node]) -> list[Function]:
    return [node for node in nodes if isinstance(node, Function)]


def _with_callees(functions: Iterable[Node]) -> set[Node]:
    found: set[Node] = set()
    pending = list(functions)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.callees if isinstance(node, Function) else ()
    return found
