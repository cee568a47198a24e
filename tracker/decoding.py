"""Turns the bytes of a user's text file into text, however it was saved."""

import codecs
import contextlib
import re

_MARKS = (
    # UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def decode(data: bytes) -> str:
    """Raises UnicodeDecodeError for a file that breaks its own byte-order mark."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    head = data[:2000]
    for zeros, encoding in ((head[1::2], "utf-16-le"), (head[0::2], "utf-16-be")):
        if zeros and zeros.count(0) > len(zeros) / 2:
            return data.decode(encoding)
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        if declared := re.match(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""", head):
            with contextlib.suppress(LookupError, ValueError):
                if not declared[1].lower().startswith(b"utf"):
                    return data.decode(declared[1].decode())
        return data.decode("cp1252", errors="replace")
