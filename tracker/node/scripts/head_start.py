"""Starts the processes of a comparison's later passes on spare cores, during a script's first pass.

They follow that pass through the script, and wait in the first call that it measured. So the later passes
find new processes that have timed nothing, and need not wait for their GPU contexts, imports and set-up.
"""

from tracker.node.scripts.first_pass import FirstPass
from tracker.node.scripts.scheduler import Start, Steps, Wait
from tracker.node.scripts.script_pass import ScriptPass
from tracker.node.scripts.walkers import GROWTH, Bench, Crowding, Side, Walker
from tracker.node.worker_call import WorkerCall


class HeadStart(ScriptPass):
    """Nothing depends on it. A process that meets any trouble is dropped, and a later pass starts another."""

    def __init__(self, bench: Bench, leader: FirstPass, count: int, crowd: int, *, examines: bool) -> None:
        """`count` is for each side. `crowd` counts its processes with all that are needed sooner."""
        self._leader, self._count, self._crowd, self.examines = leader, count, crowd, examines
        self._leading = {Side(side.checkout, side.file, side.environment): side for side in leader.sides}
        super().__init__(bench, list(self._leading))

    def steps(self) -> Steps:
        leader = self._leader
        yield Start(0, alone=False)  # after the first pass's processes
        if not self._fitted_earlier():
            yield from self._await_set_up()
        while not (leader.is_over or self._starts_at_once()):
            yield Wait()
        # Asked again, since another pass may have been given the device as its own meanwhile.
        yield Start(len(self._wanted_processes()), alone=False)
        if leader.is_over or not self._has_room():
            return
        yield from self._start(self._wanted_processes())
        while self._walkers and not self._is_crowded and self._has_room() and leader.may_want_more:
            self._dismiss(walker for walker in self._walkers if not self._is_needed(walker))
            if moving := self._next_to_move():
                yield from self._visit(moving)
            elif leader.is_over:
                self._bench.parked.extend(self._walkers)
                return
            else:
                yield Wait(has_processes=bool(self._walkers))
        self._dismiss(self._walkers)

    def _fitted_earlier(self) -> bool:
        """Whether all would have had room for the most that the script has needed on this node."""
        peaks = [side.checkout.memory_need(self._bench.target, side.file.name) for side in self._sides]
        known = [peak for peak in peaks if peak is not None]
        return bool(known) and self._crowd <= self._pool.processes_within(max(known), besides=0)

    def _await_set_up(self) -> Steps:
        """The first pass shows how much memory that takes."""
        leader = self._leader
        while not (leader.is_over or all(map(leader.calls_reached, leader.sides))):
            yield Wait()
        self._adopt_needs()

    def _adopt_needs(self) -> None:
        for side, leading in self._leading.items():
            side.peak, side.held = max(side.peak, leading.peak), max(side.held, leading.held)

    def _wanted_processes(self) -> list[Side]:
        return list(self._sides) * self._count

    def _starts_at_once(self) -> bool:
        """Waiting for a fork server would hold the first pass up."""
        return all(self._pool.starts_at_once(side.checkout, side.file.script) for side in self._sides)

    def _has_room(self) -> bool:
        """Even if the first pass goes on to larger inputs."""
        sides = self._leader.sides
        if any(side.habits.crowding > Crowding.SHARES_DEVICE for side in sides):
            return False
        leaders = GROWTH * max(side.peak for side in sides) + max(side.held for side in sides)
        sizes = [side.held for side in self._sides]
        sizes += [walker.process.memory.reserved for walker in self._walkers]
        return self._crowd <= self._pool.processes_within(max(sizes), besides=leaders)

    def _is_needed(self, walker: Walker) -> bool:
        return not self._leader.is_over or self._leader.has_reached(self._leading[walker.side], walker.stop)

    def _next_to_move(self) -> list[Walker]:
        return list(filter(self._may_go_on, self._walkers))

    def _may_go_on(self, walker: Walker) -> bool:
        is_measured = self._leader.has_measured(self._leading[walker.side], walker.stop)
        return self._is_behind(walker) and not is_measured

    def _is_behind(self, walker: Walker) -> bool:
        """A process that makes a call before the first pass has left it would have to time it."""
        leader, side = self._leader, self._leading[walker.side]
        return leader.is_over or leader.calls_reached(side) > len(walker.passed) + 1

    def _end_call(self, walker: Walker, call: WorkerCall) -> None:
        if call.fault or self._lacked_memory(walker, call):
            self._dismiss([walker])

    def _end_script(self, walker: Walker, call: WorkerCall) -> None:
        return

    def _note_end(self, walker: Walker, call: WorkerCall) -> None:
        return
