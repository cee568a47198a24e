"""The only import of Ray.

`leases.py` implements the `Cluster` interface in the command's process. It sends `requests.py` through
`driver_client.py` to `driver.py`, which starts an `actor.py` for each device. `driver_process.py` starts that
child process, and `kept_ray.py` keeps it for many runs.
"""
