"""Deciding what to change on a board, or why it cannot be done. Nothing here touches the board."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from perfboard import service
from perfboard.bundle.architectures import ARCHITECTURES, Architecture, for_machine
from perfboard.bundle.archive import Bundle
from perfboard.deploy.layout import COMMAND_FOLDERS, DEFAULT_PREFIX, DEPLOYED_LINK, INITTAB, Layout
from perfboard.deploy.survey import Folder, Survey
from perfboard.errors import BoardError
from perfboard_controller.config import MIB, Storage
from perfboard_proto.envelope import DEFAULT_PORT

_SLACK_BYTES = 2 * MIB  # for the file system's own records, the settings and the keys
_MEMORY_SHARE_FOR_RUNS = 1 / 8
_OTHER_PLACE = "name another folder with --prefix DIR"


@dataclass(frozen=True)
class Plan:
    layout: Layout
    folder: Folder
    data_dir: str
    quota_mib: int
    command_link: str
    replaced: Layout | None


def architecture_of(survey: Survey) -> Architecture:
    """Raises an error for a board that no bundle can profile."""
    architecture = for_machine(survey.machine)
    if architecture is None:
        raise BoardError(
            f"the board is {survey.machine}, and there are bundles only for "
            f"{', '.join(ARCHITECTURES)}: install Python and perf there, and perfboard with pip",
            "unsupported",
        )
    if "perf-events" not in survey.has:
        raise BoardError(
            f"the board's kernel ({survey.kernel}) has no perf events, so nothing can be recorded: "
            "rebuild it with CONFIG_PERF_EVENTS=y",
            "unsupported",
        )
    if survey.missing:
        raise BoardError(
            f"the board has no {', '.join(survey.missing)}, which a deploy needs: add BusyBox's "
            "to its image"
        )
    return architecture


def make_plan(survey: Survey, bundle: Bundle, prefix: str | None, *, is_temporary: bool) -> Plan:
    wanted = architecture_of(survey).name
    if bundle.contents.architecture != wanted:
        raise BoardError(
            f"{bundle.path} is for {bundle.contents.architecture}, and the board is "
            f"{survey.machine}: leave out --bundle, or run `make bundle ARCH={wanted}`"
        )
    if not bundle.has_perf and "perf" not in survey.has:
        raise BoardError(
            f"neither {bundle.path} nor the board has a perf that runs: leave out --bundle"
        )
    check_idle(survey)
    if is_temporary:
        return _temporary_plan(survey, bundle, prefix)
    if survey.script and survey.init != "systemd":
        raise BoardError(
            f"{survey.script} was not written by a deploy, and is never overwritten: stop its "
            "daemon, remove the script and any links to it, and deploy again"
        )
    folder = survey.folders[prefix or survey.deployed or DEFAULT_PREFIX]
    if (etc := survey.folders["/etc"]).is_read_only:
        raise BoardError(
            f"/etc is read-only, so no service can be installed: run `mount -o remount,rw "
            f"{etc.mount.point}` on the board and name a folder that stays writable with "
            "--prefix DIR, or run from RAM with --temporary"
        )
    _check_folder(folder, f"{_OTHER_PLACE}, or run from RAM with --temporary")
    usual = survey.folders["/var/lib"]
    is_usual_fit = not (prefix or usual.is_in_memory or usual.is_read_only)
    is_in_usual = "default-data" in survey.has or is_usual_fit
    commands = (survey.folders[each] for each in COMMAND_FOLDERS if "own-command" not in survey.has)
    command = next((each for each in commands if each.exists and not each.is_read_only), None)
    return Plan(
        Layout(folder.path, survey.init, is_temporary=False),
        folder,
        data_dir=service.STATE_DIR if is_in_usual else f"{folder.path}/data",
        quota_mib=0,
        command_link=f"{command.path}/perfboard" if command else "",
        replaced=next(temporary_layouts(survey), None),
    )


def check_idle(survey: Survey) -> None:
    if any(folder.is_busy for folder in survey.folders.values()):
        raise BoardError("another deploy is still at work on the board: try again in a minute")


def check_removable(survey: Survey, layout: Layout) -> None:
    """Before the daemon is stopped, so that a removal does not end halfway."""
    _check_private(survey.folders[layout.prefix])
    for path in (layout.prefix, *([] if layout.is_temporary else ["/etc"])):
        if (folder := survey.folders[path]).is_read_only:
            raise BoardError(
                f"{path} is read-only, so nothing can be removed: run `mount -o remount,rw "
                f"{folder.mount.point}` on the board"
            )


def temporary_layouts(survey: Survey) -> Iterator[Layout]:
    seen = set()
    for folder in survey.temporary_folders:
        if folder.in_use and not folder.is_foreign and folder.real not in seen:
            seen.add(folder.real)
            yield Layout(folder.path, survey.init, is_temporary=True)


def _temporary_plan(survey: Survey, bundle: Bundle, prefix: str | None) -> Plan:
    if survey.deployed or "unit" in survey.has:
        raise BoardError(
            "perfboard is installed on the board as a service: leave out --temporary to upgrade "
            "it, or remove it first"
        )
    if prefix:
        _check_folder(folder := survey.folders[prefix], _OTHER_PLACE)
    else:
        folder = _memory_folder(survey, bundle)
    quota_mib = min(Storage().quota_mib, survey.memory_bytes * _MEMORY_SHARE_FOR_RUNS / MIB)
    others = (
        each for each in temporary_layouts(survey) if not survey.are_same(each.prefix, folder.path)
    )
    layout = Layout(folder.path, survey.init, is_temporary=True)
    return Plan(layout, folder, f"{folder.path}/data", int(quota_mib), "", next(others, None))


def _memory_folder(survey: Survey, bundle: Bundle) -> Folder:
    """The one that is in use, or else that with the most room."""
    reasons, usable = [], []
    for folder in survey.temporary_folders:
        reason = _why_unusable(folder)
        reason = reason or ("is not in RAM" if not folder.is_in_memory else "")
        reason = reason or ("is not root's own" if folder.is_foreign or folder.is_shared else "")
        reasons.append(f"{folder.path} {reason}")
        usable += [] if reason else [folder]
    if not usable:
        raise BoardError(
            f"the board has no folder in RAM to run from ({'; '.join(reasons)}): run `mkdir -p "
            "/tmp/ram && mount -t tmpfs tmpfs /tmp/ram` there, and add --prefix /tmp/ram/perfboard"
        )

    def rank(folder: Folder) -> tuple[bool, int]:
        # A ramfs has no size, and so counts as just enough.
        room_bytes = bundle.disk_bytes if folder.free_bytes is None else folder.free_bytes
        return bool(folder.in_use), room_bytes

    return max(usable, key=rank)


def _why_unusable(folder: Folder) -> str:
    if folder.blocked_by:
        return f"cannot be used, as {folder.blocked_by} is in the way"
    if folder.is_read_only:
        return f"is on {folder.mount.point}, which is mounted read-only"
    return f"is on {folder.mount.point}, which is mounted noexec" if folder.is_noexec else ""


def _check_folder(folder: Folder, fix: str) -> None:
    if reason := _why_unusable(folder):
        raise BoardError(f"{folder.path} {reason}: {fix}")
    _check_private(folder)


def _check_private(folder: Folder) -> None:
    if folder.is_shared:
        quoted = shlex.quote(folder.path)
        raise BoardError(
            f"root would run programs from {folder.path}, which another user can change: name a "
            f"new folder with --prefix DIR, or run `chown root {quoted} && chmod go-w {quoted}`"
            " on the board"
        )


def check_room(plan: Plan, bundle: Bundle) -> None:
    folder, needed_bytes = plan.folder, bundle.disk_bytes + _SLACK_BYTES
    if folder.has_room_for(needed_bytes):
        return
    fixes = ["free some space", _OTHER_PLACE]
    if folder.in_use:
        fixes.append("take out the old version first with --remove, which keeps the runs")
    if not plan.layout.is_temporary:
        fixes.append("run from RAM with --temporary")
    raise BoardError(
        f"{folder.path} has {(folder.free_bytes or 0) / 1e6:.0f} MB free, and the bundle needs "
        f"{needed_bytes / 1e6:.0f} MB: {', '.join(fixes[:-1])}, or {fixes[-1]}"
    )


def describe_changes(plan: Plan, survey: Survey, bundle: Bundle, *, uploads: bool) -> Iterator[str]:
    layout = plan.layout
    if not uploads:
        yield f"keep the bundle in {layout.prefix}, which is this one"
    else:
        before = ", in place of the one that is there" if plan.folder.in_use else ""
        size = f"{bundle.disk_bytes / 1e6:.0f} MB"
        yield f"put perfboard {bundle.contents.version} ({size}) in {layout.prefix}{before}"
    if survey.deployed and not survey.are_same(survey.deployed, layout.prefix):
        yield f"remove the bundle in {survey.deployed}"
    if plan.replaced:
        yield f"stop the temporary daemon; its runs stay in {plan.replaced.prefix} until a reboot"
    has_settings = plan.folder.in_use if layout.is_temporary else "settings" in survey.has
    if has_settings:
        yield f"keep the runs, the keys and the settings in {layout.settings}"
    else:
        yield f"write {layout.settings}, to keep runs and keys in {plan.data_dir}"
        yield f"listen on TCP port {DEFAULT_PORT}, encrypted and for paired machines only"
    at_boot = {
        "systemd": ", and enable it",
        "sysv": ", and link it in /etc/rc*.d",
        "inittab": f", and add a line for it to {INITTAB}",
    }
    enabling = "" if layout.is_temporary else at_boot.get(layout.init, "")
    yield f"write {layout.service_file}{enabling}"
    if layout.init != "systemd":
        yield "mount tracefs, if it is not mounted"
    if not layout.is_temporary:
        yield f"link {DEPLOYED_LINK} to {layout.prefix}, for later deploys to find it"
    if plan.command_link:
        yield f"link {plan.command_link} to the bundle's command"
    yield "start the daemon as root, and allow this machine's key"


def describe_risks(plan: Plan) -> Iterator[str]:
    layout = plan.layout
    if layout.is_temporary and not plan.folder.is_in_memory:
        yield f"{layout.prefix} is not in RAM, so its files outlast a reboot: use --remove for them"
    if not layout.is_temporary and plan.folder.is_in_memory:
        yield f"{layout.prefix} is in RAM, so a reboot undoes this: {_OTHER_PLACE}"
    if plan.folder.shared:
        yield (
            f"a user other than root can change {plan.folder.shared}, and so replace what root "
            f"runs from {layout.prefix}: if that matters, {_OTHER_PLACE}"
        )
    if not layout.is_temporary and layout.init == "none":
        yield (
            "the board's init is not systemd, SysV or BusyBox's, so the daemon will not start at "
            f"boot: have it run `{layout.service_file} start`"
        )
