"""Makes cases of a library's own benchmark scripts, which run unchanged.

`timers.py` replaces the timing functions. A script then runs as `__main__` (`script.py`), and stops in each
timing call. To list cases, the call is named from the stack (`callers.py`, `names.py`) and the script goes
on. To measure one, the worker stays inside its call, so that `torch.no_grad()` and the like still hold.
"""
