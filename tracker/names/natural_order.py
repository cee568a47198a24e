"""The order in which people expect names with numbers in them."""

import re


def natural_order(text: str) -> str:
    """A sort key that puts n=512 before n=1024."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text)
