"""Puts our own code around a library's method."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def wrap_method(owner: type, name: str, around: Callable[..., Any]) -> None:
    """`around` gets the real method, and then the arguments. A class that inherits it is left alone."""
    real = vars(owner).get(name)
    if not inspect.isfunction(real):
        return

    @functools.wraps(real)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return around(real, *args, **kwargs)

    setattr(owner, name, wrapped)
