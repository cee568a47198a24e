"""Every git command that we run. None changes the user's working tree, index or local branches."""

import contextlib
import hashlib
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tracker.errors import InputError
from tracker.machine.leftovers import is_leftover, without_own_output
from tracker.model.facts import Commit
from tracker.names.commit_ids import short_commit

USUAL_BRANCHES = ("main", "master", "trunk")
_COMMIT_FORMAT = "--format=%H%x1f%P%x1f%ct%x1f%an%x1f%s"
_LARGEST_HASHED = 16 << 20
_FETCH_SECONDS = 600
_NO_WORKING_TREE = re.compile(r"not a git repository \(or any|must be run in a work tree")
# In English, since some messages are matched.
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_NO_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_DEFAULT_REF_FORMAT": "files",
}
_log = logging.getLogger(__name__)


class GitError(InputError):
    pass


@dataclass(frozen=True)
class Repository:
    root: Path
    isolated: bool = False  # from the user's settings, and from the variables that git gives its hooks

    @classmethod
    def find(cls, folder: Path) -> "Repository | None":
        """None outside a repository, and where git is not installed. One that git refuses is an error."""
        if not shutil.which("git"):
            if top := next((up for up in (folder, *folder.parents) if (up / ".git").exists()), None):
                _log.warning("git is not installed, so %s is read as a plain folder, with no commits.", top)
            return None
        try:
            found = cls(folder).run("rev-parse", "--show-toplevel")
        except GitError as error:
            if _NO_WORKING_TREE.search(str(error)):
                return None
            # Git's own words, which for a checkout of another owner include the command that allows it.
            raise GitError(f"Cannot use the repository at {folder}. {error}") from None
        return cls(Path(os.fsdecode(found).removesuffix("\n")))

    def run(self, *arguments: str, stdin: bytes = b"", timeout: float | None = None) -> bytes:
        command = arguments[2] if arguments[0] == "-c" else arguments[0]
        environment = dict(os.environ)
        if self.isolated:
            environment = {k: v for k, v in environment.items() if not k.startswith("GIT_")} | _NO_SETTINGS
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                input=stdin,
                capture_output=True,
                env=environment | _VARIABLES,
                timeout=timeout,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise GitError(f"git {command} could not run: {error}") from None
        if done.returncode:
            raise GitError(f"git {command} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def ask(self, *arguments: str) -> str | None:
        """The command's output, or None if it fails or prints nothing."""
        try:
            return os.fsdecode(self.run(*arguments)).removesuffix("\n") or None
        except GitError:
            return None

    def lookup(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def lookup_many(self, revisions: Iterable[str]) -> dict[str, str]:
        """Full ids of those revisions that git knows, in one call."""
        asked = [revision for revision in revisions if revision.isprintable()]
        questions = "".join(f"{revision}^{{commit}}\n" for revision in asked).encode()
        answers = self.run("cat-file", "--batch-check=%(objectname)", stdin=questions).decode().splitlines()
        return {name: found for name, found in zip(asked, answers, strict=True) if " " not in found}

    def resolve(self, revision: str) -> str:
        if found := self.lookup(revision) or self.lookup(f"origin/{revision}"):
            return found
        raise GitError(f"git does not know the commit '{revision}'.{self._shallow_hint()}")

    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def _shallow_hint(self) -> str:
        if self.is_shallow():
            return " This clone is shallow: run `git fetch --unshallow`, or check out with fetch-depth: 0."
        return ""

    def commits(self, ids: Sequence[str]) -> list[Commit]:
        return self._log("--no-walk=unsorted", "--stdin", stdin="\n".join(ids).encode()) if ids else []

    def first_parents(self, tip: str, *, after: str | None = None, limit: int | None = None) -> list[Commit]:
        """The newest `limit` commits on the first-parent line up to `tip`, oldest first."""
        options = [f"--max-count={limit}"] if limit else []
        return self._log("--first-parent", *options, tip, *([f"^{after}"] if after else []), "--")[::-1]

    def parents(self, tip: str, *options: str) -> dict[str, list[str]]:
        """The parents of `tip`, and of each of its ancestors."""
        lines = self.run("rev-list", "--parents", *options, tip, "--").decode().splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def ancestors(self, tips: Sequence[str], limit: int) -> list[str]:
        """With the tips. Each comes before its parents."""
        return self.run("rev-list", "--topo-order", f"--max-count={limit}", *tips, "--").decode().split()

    def _log(self, *arguments: str, stdin: bytes = b"") -> list[Commit]:
        text = self.run("log", "-z", "--no-show-signature", _COMMIT_FORMAT, *arguments, stdin=stdin)
        commits = []
        for entry in filter(None, text.decode(errors="replace").split("\0")):
            commit, parents, time, author, title = entry.split("\x1f", 4)
            author = author.partition("@")[0]  # some people set their address as their name
            commits.append(
                Commit(id=commit, parents=parents.split(), time=float(time), author=author, subject=title)
            )
        return commits

    def merge_base(self, one: str, other: str) -> str:
        if found := self.ask("merge-base", one, other):
            return found
        raise GitError(
            f"{short_commit(one)} and {short_commit(other)} have no common ancestor.{self._shallow_hint()}"
        )

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.ask("merge-base", older, newer) == older

    def current_branch(self) -> str:
        return self.ask("symbolic-ref", "--quiet", "--short", "HEAD") or ""

    def trunk_branch(self, configured: str | None, stored: str = "") -> str:
        """`stored` is the store's name for the trunk. A clone of one topic branch knows no better."""
        if configured:
            return configured
        default = self.ask("symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD") or ""
        default = default.removeprefix("origin/")
        if stored and default not in USUAL_BRANCHES and self._is_partial():
            return next(filter(self.branch_tip, (stored, *USUAL_BRANCHES)), stored)
        named = filter(self.branch_tip, filter(None, (*USUAL_BRANCHES, stored)))
        return default or next(named, "") or self.current_branch() or stored or "main"

    def _is_partial(self) -> bool:
        """Whether this clone may lack branches that its origin has."""
        fetched = self.ask("config", "--get-all", "remote.origin.fetch")
        return self.is_shallow() or (fetched is not None and "*" not in fetched)

    def branch_tip(self, branch: str) -> str | None:
        """The local branch or origin's, whichever is ahead; origin's where they have diverged."""
        local, remote = self.lookup(f"refs/heads/{branch}"), self.lookup(f"refs/remotes/origin/{branch}")
        return local if local and (not remote or self.is_ancestor(remote, local)) else remote

    def fetch_branch(self, branch: str) -> None:
        """Brings origin's copy of the branch up to date. Without an origin there is nothing to do."""
        if self.ask("remote", "get-url", "origin"):
            self.fetch(f"+refs/heads/{branch}:refs/remotes/origin/{branch}")

    def fetch(self, refspec: str) -> None:
        self.run("fetch", "--quiet", "--no-tags", "origin", refspec, timeout=_FETCH_SECONDS)

    def web_address(self) -> str:
        """Where origin can be browsed, with no credentials; empty for a local or absent remote."""
        remote = self.ask("remote", "get-url", "origin") or ""
        web = re.fullmatch(r"(https?)://(?:[^/]*@)?(.+?)(?:\.git)?/?", remote)
        if web:
            return f"{web[1]}://{web[2]}"
        ssh = re.fullmatch(r"(?:ssh://)?[\w.-]+@([\w.-]+)(?::\d+/|[:/])(.+?)(?:\.git)?/?", remote)
        return f"https://{ssh[1]}/{ssh[2]}" if ssh else ""

    def user_name(self) -> str:
        return self.ask("config", "user.name") or ""

    def read_file(self, commit: str, path: str) -> bytes | None:
        try:
            return self.run("cat-file", "blob", f"{commit}:{path}")
        except GitError:
            return None

    def list_files(self, *options: str) -> list[str]:
        return [os.fsdecode(name) for name in self.run("ls-files", "-z", *options).split(b"\0") if name]

    def changed_files(self) -> list[str]:
        """Since HEAD, with the untracked ones."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=none")
        entries = filter(None, self.run("status", *options).split(b"\0"))
        return [os.fsdecode(entry[len("XY ") :]) for entry in entries] + self.untracked_files()

    def untracked_files(self) -> list[str]:
        """Those that git would add, less what we wrote ourselves."""
        names = self.list_files("--others", "--exclude-standard")
        return without_own_output(self.root, names) if names else []

    def untracked_inputs(self) -> list[str]:
        """Those that can change a measurement, unlike the logs and reports that CI leaves behind."""
        return [name for name in self.untracked_files() if not is_leftover(self.root, name)]

    def snapshot(self) -> str:
        """A fingerprint of the uncommitted changes; empty for a clean tree."""
        options = ("--binary", "--no-ext-diff", "--no-textconv")
        changes = b"no commit yet"
        if self.lookup("HEAD"):
            # Otherwise it locks the index to refresh it, and a git command of the user's may fail meanwhile.
            changes = self.run("-c", "diff.autoRefreshIndex=false", "diff", *options, "HEAD", "--")
        untracked = self.untracked_inputs()
        digest = hashlib.sha256(changes)
        for name in untracked:
            digest.update(os.fsencode(name) + b"\0" + _version_of(self.root / name))
        return digest.hexdigest()[:12] if changes or untracked else ""


def _version_of(path: Path) -> bytes:
    """A data set is too large to read for every command."""
    with contextlib.suppress(OSError):
        facts = path.stat()
        if path.is_file() and facts.st_size <= _LARGEST_HASHED:
            return path.read_bytes()
        return f"{facts.st_size} {facts.st_mtime_ns}".encode()
    return b""
