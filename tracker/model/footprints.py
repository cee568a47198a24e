"""A footprint is what a case depends on in the repository, as a set of entries. Paths start at its root."""

Footprint = frozenset[str]

PARTIAL = "partial"  # something ran that could not be watched, such as another process
LOOKS_UP_NAMES = "looks up names"  # that its source does not spell out, so a new function may matter
IMPORTS_BY_NAME = "imports by name"  # the same for modules
AT_IMPORT = ""  # the name of a module's own statements
COPIES_PYTHON = "copies Python files"  # an environment's `build`, under which no footprint is kept
_VARIABLE = "variable "


def body_entry(path: str, name: str) -> str:
    """A function that ran or was compiled, by its qualified name."""
    return f"body {name} {path}"


def signature_entry(path: str, name: str) -> str:
    """A function that was only inspected."""
    return f"signature {name} {path}"


def code_entry(path: str) -> str:
    """All of a file's code: a benchmark's, or a module's that was imported unwatched."""
    return f"code {path}"


def file_entry(path: str) -> str:
    """A file that was opened, or looked for."""
    return f"file {path}"


def folder_entry(path: str) -> str:
    """A folder that was listed. The root is `.`."""
    return f"folder {path}"


def incidental_entry(entry: str) -> str:
    """It stands beside an entry that came up at import, or a file that is rewritten, as results are."""
    return f"incidental {entry}"


def reused_entry(entry: str) -> str:
    """It stands beside one that came up at import, where the case came to it by itself too."""
    return f"reused {entry}"


def variable_entry(name: str) -> str:
    return _VARIABLE + name


def variable_of(entry: str) -> str | None:
    return entry.removeprefix(_VARIABLE) if entry.startswith(_VARIABLE) else None


def source_file_of(entry: str) -> str | None:
    """The file whose code the entry is."""
    kind, _, rest = entry.partition(" ")
    if kind in ("body", "signature"):
        return rest.partition(" ")[2]
    return rest if kind == "code" else None
