"""`tracker doctor`: checks what a run needs, and says how to mend each thing."""

import os
import shutil
from collections.abc import Iterator, Sequence

from tracker.config import FILE_NAME
from tracker.errors import InputError, TrackerError
from tracker.github.settings import find_settings
from tracker.gpus.this_host import why_no_gpu
from tracker.machine.cache_folder import cache_folder
from tracker.measure.device_checks import PROCESSES, Check, device_checks
from tracker.measure.listing import require_local_torch
from tracker.measure.session import Session, open_session
from tracker.measure.target_choice import choose_targets
from tracker.project.project import Project
from tracker.project.revision import Revision, working_tree
from tracker.units import counted, format_value

_LOW_DISK = 2 << 30
_OTHER_VERSIONS = "Use a torch and Triton that the README names, or a newer Kernel Tracker."


def examine(project: Project, targets: Sequence[str] | None, address: str | None) -> list[Check]:
    checks = [_repository(project), _store(project), _cache()]
    try:
        if not address:
            require_local_torch(project)
    except InputError as error:
        return [*checks, Check("device", "problem", str(error)), _token(project)]
    try:
        with open_session(project, address=address) as session:
            checks.append(
                Check("cluster", "ok", f"joined {address}" if address else "the embedded Ray starts")
            )
            checks += _devices(session, targets, embedded=address is None)
    except TrackerError as error:
        remedy = "Check that the head is up, and that it has the same Ray, Python and token as this machine."
        checks.append(Check("cluster", "problem", str(error), remedy if address else ""))
    return [*checks, _token(project)]


def _repository(project: Project) -> Check:
    repository = project.repository
    if repository is None:
        remedy = "To track your own code, run from its repository."
        return Check("git", "warning", "no repository: results are filed under PyTorch's commit", remedy)
    branch = repository.trunk_branch(project.config.branch)
    if not repository.branch_tip(branch):
        return Check(
            "git", "warning", f"the trunk, {branch}, has no commit here", f"Set `branch` in {FILE_NAME}."
        )
    if repository.is_shallow():
        return Check(
            "git", "warning", "the clone is shallow", "Run `git fetch --unshallow` to compare and bisect."
        )
    return Check("git", "ok", f"{project.root}, trunk {branch}")


def _store(project: Project) -> Check:
    store = project.store
    try:
        commits = {plan.commit for plan in store.plans()}
        store.attempts(cases=[""])  # opens every file
        store.check_writable()
    except TrackerError as error:
        return Check("store", "problem", str(error), "Name another place with --store or TRACKER_STORE.")
    if store.damaged:
        found = f"{counted(len(store.damaged), 'damaged file')}, such as {min(store.damaged)}"
        return Check("store", "warning", found, "Restore them from a backup, or delete them.")
    return Check("store", "ok", f"{store.location}, with runs of {counted(len(commits), 'commit')}")


def _cache() -> Check:
    folder = cache_folder()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    remedy = "Point TRACKER_CACHE at a writable disk with room for builds."
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        return Check("cache", "problem", f"cannot write to {folder}", remedy)
    free = shutil.disk_usage(existing).free
    found = f"{folder}, {format_value(free, 'B')} free"
    return Check("cache", "warning", found, remedy) if free < _LOW_DISK else Check("cache", "ok", found)


def _devices(session: Session, asked: Sequence[str] | None, *, embedded: bool) -> Iterator[Check]:
    revision = working_tree(session.project)
    remedy = "" if embedded else "Each node needs Kernel Tracker, and CUDA's or ROCm's torch for its cards."
    try:
        targets = choose_targets(session, asked, revision)
    except TrackerError as error:
        yield Check("device", "problem", str(error), remedy)
        return
    for target in targets:
        try:
            found = session.ask(target, lambda device: device.describe(revision).environment)
            listing = session.listings_on_device(target, [revision])[0]
        except TrackerError as error:
            yield Check("device", "problem", f"{target}: {error}", remedy)
            continue
        versions = [f"{name} {found[name]}" for name in ("torch", "triton", "driver") if name in found]
        described = ", ".join([f"{target}: {found.get('device', 'unknown')}", *versions])
        if found.get("arch", "").startswith("sm_") and "driver" not in found and "-mig-" not in target:
            yield Check(
                "device", "warning", described, "Install nvidia-ml-py to record clocks and throttling."
            )
        elif embedded and not asked and target == "cpu" and (why := why_no_gpu()):
            yield Check("device", "warning", described, f"No GPU is used, because {why}.")
        else:
            yield Check("device", "ok", described)
        if lacking := found.get("lacks"):
            yield Check("internals", "warning", f"{target} lacks {lacking}", _OTHER_VERSIONS)
        if listing.complaints or not listing.cases:
            found_wrong = revision.masking_secrets("; ".join(listing.complaints), target) or "no cases"
            yield Check("suites", "problem", found_wrong, f"Mend the suite, or `suites` in {FILE_NAME}.")
        else:
            yield Check("suites", "ok", f"{counted(len(listing.cases), 'case')} on {target}")
        if found and revision.checkout_spec_in_place(target).needs_torch:
            yield from _known_kernels(session, target, revision)


def _known_kernels(session: Session, target: str, revision: Revision) -> Iterator[Check]:
    try:
        survey = session.ask_each(target, lambda device: device.time_known_kernels(revision, PROCESSES))
    except TrackerError as error:
        yield Check("kernel", "problem", f"{target}: {error}")
    else:
        yield from device_checks(target, survey)


def _token(project: Project) -> Check:
    remedy = "`tracker pr` needs GITHUB_TOKEN, with write access to pull requests and commit statuses."
    try:
        settings = find_settings(
            project.config.github, project.repository.web_address() if project.repository else ""
        )
    except InputError as error:
        return Check("token", "warning", str(error), remedy)
    if not settings.token:
        return Check("token", "warning", "no GitHub token", remedy)
    try:
        settings.connect().open_pull_requests(settings.repository.partition("/")[0], "HEAD")
    except TrackerError as error:
        return Check("token", "problem", str(error), remedy)
    return Check("token", "ok", f"it can read the pull requests of {settings.repository}")
