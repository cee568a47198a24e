"""Whether a fork of a process that has imported torch is as good as a new one."""

import contextlib
import sys
import threading
import time
from pathlib import Path

_LINGER_SECONDS = 0.2


def is_safe_to_fork() -> bool:
    """A fork has none of its parent's threads, and cannot use a GPU runtime that its parent started.

    CUDA's builds are known to fork well beside the threads of their other libraries. ROCm's are not.
    """
    torch = sys.modules["torch"]
    if torch.cuda.is_initialized():
        return False
    if torch.version.hip:
        return not (_has_other_threads() or _has_opened_amd_driver())
    return bool(torch.version.cuda) or threading.active_count() == 1


def _has_other_threads() -> bool:
    """Those of native code too. One that has just been joined may still be listed for a moment."""
    tasks = Path("/proc/self/task")
    if len(list(tasks.iterdir())) > 1:
        time.sleep(_LINGER_SECONDS)
    return len(list(tasks.iterdir())) > 1


def _has_opened_amd_driver() -> bool:
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):  # the listing's own is closed by now
            if descriptor.readlink().match("dev/kfd"):
                return True
    return False
