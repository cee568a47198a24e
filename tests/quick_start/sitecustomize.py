"""For tests whose cases compile nothing: torch starts four times as fast without its compilers."""

import gc
import os
import sys
from types import ModuleType

sys.modules.update(dict.fromkeys(["torch._dynamo", "torch._inductor", "torch.nn.attention.flex_attention"]))
if not os.environ.get("TEST_WITH_TRITON"):
    sys.modules["triton"] = None
# torch imports these itself, so they must exist, but only its compilers use them.
sys.modules.update({name: ModuleType(name) for name in ("torch._meta_registrations", "torch.export")})
gc.set_threshold(100_000)  # for Ray's many short-lived processes
if any("/ray/" in word or "cluster.ray.driver" in word for word in sys.orig_argv[1:3]):
    sys.modules.update(dict.fromkeys(["pyarrow", "pydantic"]))  # Ray needs neither, but loads what it finds

if os.environ.get("TEST_ONE_CORE"):
    os.sched_getaffinity = lambda _: {0}  # so that a node takes its cases one by one
if version := os.environ.get("TEST_TRACKER_VERSION"):
    import tracker

    tracker.__version__ = version
if version := os.environ.get("TEST_RAY_VERSION"):
    import ray

    ray.__version__ = version
if (statement := os.environ.get("TEST_AFTER_TORCH")) and "bootstrap.py" in " ".join(sys.orig_argv[1:2]):
    import torch

    exec(statement, {"torch": torch})  # as if its import did that
