"""Makes cases of a library's own benchmark scripts, which run once in a process, as written.

`timers.py` and `own_timers.py` watch the timing functions. A script stops in each timing call (`script.py`).
The call is named from the stack (`callers.py`, `names.py`), and the worker obeys the node from there, so that
whatever the script has switched on still holds. It then goes on, with a true time (`answers.py`).
"""
