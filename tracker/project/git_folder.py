"""A `.git` folder for a commit's copy on a node, so that its build can ask git for its version.

It has the commit's files, and the commits and tags behind it. It has no older files, remotes or settings.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from tracker.git import Repository
from tracker.project.archive import Entry, submodules

_FILE = 0o100644
_SHA1_DIGITS = 40
# No search for new deltas: it is slow, and its threads would give other bytes each time.
_PACK = ("pack-objects", "--stdout", "--quiet", "--include-tag", "--window=0", "--threads=1")


def git_folder_entries(repository: Repository, commit: str, *, checked_out: bool = False) -> Iterator[Entry]:
    """Submodules get one too, since a build that finds `.git` may run `git submodule update`.

    With `checked_out`, each is at its own HEAD, as in the working tree.
    """
    objects = repository.run("rev-list", commit, "--")
    objects += repository.run("rev-list", "--objects", "--no-object-names", "--no-walk", commit, "--")
    tags = repository.run(
        "for-each-ref", f"--merged={commit}", "--format=%(objectname) %(refname)", "refs/tags"
    )
    shallow = repository.root / (repository.ask("rev-parse", "--git-path", "shallow") or ".git/shallow")
    with tempfile.TemporaryDirectory() as scratch:
        copy, folder = Repository(Path(scratch), isolated=True), Path(scratch, ".git")
        hashing = "sha1" if len(commit) == _SHA1_DIGITS else "sha256"
        copy.run("init", "--quiet", "--template=", f"--object-format={hashing}")
        copy.run("index-pack", "--stdin", stdin=repository.run(*_PACK, stdin=objects))
        (folder / "HEAD").write_text(f"{commit}\n")
        (folder / "packed-refs").write_bytes(tags)
        (folder / "refs" / ".keep").touch()  # git needs the folder, and an archive holds only files
        if shallow.is_file():
            (folder / "shallow").write_bytes(shallow.read_bytes())
        copy.run("read-tree", commit)
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            yield str(path.relative_to(scratch)), _FILE, path.read_bytes()
    for name, inner, pinned in submodules(repository, commit):
        inner_commit = (inner.lookup("HEAD") if checked_out else None) or pinned
        for path_inside, mode, content in git_folder_entries(inner, inner_commit, checked_out=checked_out):
            yield f"{name}/{path_inside}", mode, content
