"""Names the device and the node that a result came from."""

from collections.abc import Mapping

NODE_KEYS = ("host", "node")  # the host's name comes first: a node id changes when the cluster restarts


def node_in(environment: Mapping[str, str]) -> str:
    for key in NODE_KEYS:
        if environment.get(key):
            return environment[key]
    return ""


def device_in(environment: Mapping[str, str]) -> str:
    """A device with no id, such as a CPU, is known by its node."""
    return environment.get("gpu_id") or node_in(environment)
