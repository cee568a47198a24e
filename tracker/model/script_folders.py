"""Whether the files beside a script belong to the benchmark, or to the library that it measures."""

import re
from pathlib import PurePosixPath

_FOR_SCRIPTS = re.compile("bench|perf|script|tutorial|example", re.IGNORECASE)


def has_helpers_beside_it(script: PurePosixPath) -> bool:
    """A script needs its neighbours, unless its folder's name leaves open that they are the library."""
    if script.name.startswith("test_") and {"test", "tests"}.intersection(script.parent.parts):
        return True
    return bool(_FOR_SCRIPTS.search(str(script.parent)))
