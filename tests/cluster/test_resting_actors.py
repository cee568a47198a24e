"""However leases come and go, none waits for a device that a resting actor keeps."""

import random

import pytest

from tracker.cluster.interface import LeaseRequest
from tracker.cluster.ray.resting_actors import RestingActors


@pytest.mark.parametrize("seed", range(20))
def test_no_actor_rests_while_a_lease_waits_and_each_serves_one_kind_of_request(seed):
    choices, actors = random.Random(seed), RestingActors()
    requests, waiting, granted, resting = {}, [], [], set()
    for number in range(100):
        step = choices.choice(["ask", "grant", "close"])
        if step == "ask":
            request = LeaseRequest([], gpu=choices.random() < 0.8)
            name, in_the_way = actors.wake(request, str(number))
            assert requests.setdefault(name, request) == request and name not in granted
            (granted if name in resting else waiting).append(name)
            resting -= {name, *in_the_way}
        elif step == "grant" and waiting:
            granted.append(waiting.pop())
            actors.note_served(granted[-1])
        elif step == "close" and granted:
            name = granted.pop()
            if actors.keep(name, requests[name]):
                resting.add(name)
        assert not (resting and waiting)
