"""Turns Ray's complaint about a cluster's versions into what to install. A driver must match them exactly."""

import re

OLDEST, NEWEST = (2, 54), (2, 61)  # the minor versions of Ray that pyproject.toml allows
_VERSIONS = re.compile(r"Ray: (\d+\.\d+[\w.]*) Python: (\d[\w.]*)")


def version_advice(complaint: str) -> str:
    """Empty for any other complaint."""
    found = _VERSIONS.findall(" ".join(complaint.split()))
    if len(found) != 2:
        return ""
    (their_ray, their_python), (our_ray, our_python) = found
    advice = ""
    if their_python != our_python:
        advice += f". Run Kernel Tracker with Python {their_python}"
    if their_ray == our_ray:
        return f"{advice}."
    major, minor = their_ray.split(".")[:2]
    if OLDEST <= (int(major), int(re.sub(r"\D.*", "", minor))) <= NEWEST:
        return f"{advice}. Install the cluster's Ray here: pip install 'ray=={their_ray}'"
    allowed = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)
    return f"{advice}. Kernel Tracker works with Ray {allowed}, so install ray=={our_ray} on the cluster."
