"""For tests whose cases compile nothing: torch starts four times as fast without its compilers."""

import gc
import os
import sys

sys.modules.update(
    dict.fromkeys(["torch._dynamo", "torch._inductor", "torch.nn.attention.flex_attention", "triton"])
)
gc.set_threshold(100_000)  # for Ray's many short-lived processes

if os.environ.get("TEST_ONE_CORE"):
    os.sched_getaffinity = lambda _: {0}  # so that a node takes its cases one by one
if version := os.environ.get("TEST_TRACKER_VERSION"):
    import tracker

    tracker.__version__ = version
if version := os.environ.get("TEST_RAY_VERSION"):
    import ray

    ray.__version__ = version
