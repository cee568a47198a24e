"""On the test nodes' path. Their cases compile nothing, and torch starts four times as fast without these."""

import os
import sys

sys.modules.update(
    dict.fromkeys(["torch._dynamo", "torch._inductor", "torch.nn.attention.flex_attention", "triton"])
)

os.sched_getaffinity = lambda _: {0}  # so that a node takes its cases one by one

if version := os.environ.get("TEST_TRACKER_VERSION"):
    import tracker

    tracker.__version__ = version
if version := os.environ.get("TEST_RAY_VERSION"):
    import ray

    ray.__version__ = version
