"""Runs a worker node as `ray.cluster_utils` would, but in a process with its own environment.

`ray start` joins a cluster only in the mode in which it also listens on the routable address.
"""

import json
import sys
import time

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    settings = RayParams(
        node_ip_address="127.0.0.1",
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        object_store_memory=100_000_000,
        resources={"TPU": 0},
        no_monitor=True,
        include_log_monitor=False,
        **json.loads(sys.argv[1]),
    )
    node = Node(settings, head=False, shutdown_at_exit=False, spawn_reaper=False)
    print("Ray runtime started")
    time.sleep(86_400)
