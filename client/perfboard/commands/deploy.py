"""`perfboard deploy`."""

import contextlib
import posixpath
import shlex
import sys
from pathlib import Path

import click

from perfboard import pairing, service
from perfboard.bundle.archive import Bundle, find_or_build, open_bundle
from perfboard.commands import terminal
from perfboard.commands.board import treat_endings_as_ctrl_c
from perfboard.commands.doctor import can_record, print_abilities
from perfboard.deploy import plan as planning
from perfboard.deploy import steps
from perfboard.deploy.layout import DEFAULT_PREFIX, Answer, Install, Layout, Remove
from perfboard.deploy.reach import pair_and_connect
from perfboard.deploy.session import Session, root_session
from perfboard.deploy.survey import Survey, survey_board
from perfboard.errors import BoardError, LinkError
from perfboard.ssh import SshAddress
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire

_GOES_ON = (
    "the board finishes by itself, or keeps the version that it had: deploy again, to pair with it"
)


@click.command("deploy")
@click.argument("host", metavar="[USER@]HOST[:PORT]")
@click.option(
    "--bundle",
    "archive",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file from `make bundle`. By default one with this version's code is found or built.",
)
@click.option(
    "--prefix",
    metavar="DIR",
    help="The board's folder for the bundle and, if they have no place yet, the runs.  "
    f"[default: as before, or {DEFAULT_PREFIX}]",
)
@click.option("--temporary", is_flag=True, help="Run from RAM, and leave nothing after a reboot.")
@click.option("--remove", is_flag=True, help="Undo a deploy. Runs and keys are kept.")
@click.option("--dry-run", is_flag=True, help="Only say what would change on the board.")
def command(
    host: str,
    archive: Path | None,
    prefix: str | None,
    temporary: bool,
    remove: bool,
    dry_run: bool,
) -> None:
    """Install or upgrade perfboard on a board over SSH, start it, and pair with it.

    The board needs no Python, perf or network. This uses your own ssh and its configuration, and
    PORT is SSH's. Log in as root, or as a user who has sudo.
    """
    address = SshAddress.parse(host)
    if remove and archive:
        raise click.UsageError("--remove does not go with --bundle")
    if prefix is not None:
        prefix = posixpath.normpath(f"/{service.checked_path(prefix).lstrip('/')}")
    if prefix == "/":
        raise click.UsageError("--prefix cannot be /: name a folder for perfboard alone")
    bundle = open_bundle(archive) if archive else None

    def ask_password() -> str:
        return str(click.prompt(f"sudo's password on {address.host}", hide_input=True, err=True))

    treat_endings_as_ctrl_c()
    with root_session(address, ask_password if sys.stdin.isatty() else None) as session:
        survey = survey_board(session, prefix)
        if remove:
            _remove(session, survey, prefix, only_temporary=temporary, dry_run=dry_run)
            return
        bundle = bundle or find_or_build(planning.architecture_of(survey), _say)
        plan = planning.make_plan(survey, bundle, prefix, is_temporary=temporary)
        uploads = not (plan.folder.in_use and steps.is_in_use(session, plan.layout, bundle))
        if uploads:
            planning.check_room(plan, bundle)
        _announce(session, list(planning.describe_changes(plan, survey, bundle, uploads=uploads)))
        for risk in planning.describe_risks(plan):
            terminal.warn(risk)
        if not dry_run:
            answer = _install(session, survey, plan, bundle, uploads=uploads)
            _try_it(session, answer)


def _say(text: str) -> None:
    click.echo(printable(text))


def _announce(session: Session, changes: list[str]) -> None:
    _say(f"On {session.address.host}, this will{', with sudo' if session.uses_sudo else ''}:")
    for change in changes:
        _say(f"  - {change}")


def _install(
    session: Session, survey: Survey, plan: planning.Plan, bundle: Bundle, *, uploads: bool
) -> Answer:
    client_key, upload = pairing.own_pair().public, ""
    pairing.known_boards()  # a damaged file is better found before anything has changed
    with terminal.StatusLine() as line:
        try:
            if uploads:
                line.show(f"uploading {bundle.path}")
                zips = "gzip" in survey.has
                upload = steps.upload(session, plan, bundle, line.progress, zips=zips)
        except LinkError as error:
            raise LinkError(f"{error} in the upload. Nothing has changed: deploy again") from None
        order = Install(
            *(plan.layout, upload, bundle.contents_sha256, plan.data_dir, plan.quota_mib),
            *(plan.command_link, plan.replaced, pairing.own_name(), client_key),
        )
        line.show("verifying and starting")
        folder = plan.layout.uploaded(upload) if upload else plan.layout.bundle
        try:
            answer = steps.ask_installer(session, folder, order)
        except LinkError as error:
            raise LinkError(f"{error}, but {_GOES_ON}") from None
        except steps.BundleDoesNotRun:
            steps.remove_uploads(session, plan.layout.prefix, [upload] if upload else [])
            raise
        except KeyboardInterrupt:
            terminal.warn(_GOES_ON)
            raise
    for note in answer.notes:
        terminal.warn(note)
    if "pip-installation" in survey.has and not plan.layout.is_temporary:
        terminal.warn(
            f"the service no longer uses the pip installation in {plan.layout.prefix}: its bin, "
            "include, lib, lib64 and pyvenv.cfg can be removed",
            "note",
        )
    return answer


def _try_it(session: Session, answer: Answer) -> None:
    with (
        contextlib.closing(pair_and_connect(session, answer)) as link,
        terminal.StatusLine() as line,
    ):
        line.show("trying perf")
        abilities = link.ask(wire.GetAbilities, None, wire.AbilitiesR, timeout_s=900)
    print_abilities(abilities)
    board = shlex.quote(pairing.short_name(link.endpoint))
    if not can_record(abilities):
        raise BoardError(
            "perfboard is running on the board, but cannot record: fix the error above, and run "
            f"`perfboard doctor --board {board}`"
        )
    _say("")
    _say("perfboard is running on the board, and paired with this machine. Try:")
    _say(f"  perfboard record --board {board} --system -d 5")


def _remove(
    session: Session, survey: Survey, prefix: str | None, *, only_temporary: bool, dry_run: bool
) -> None:
    planning.check_idle(survey)
    found = {each.prefix: each for each in planning.temporary_layouts(survey)}
    known = (*found, survey.deployed)
    prefix = prefix and next((each for each in known if survey.are_same(each, prefix)), prefix)
    if prefix and survey.folders[prefix].in_use and prefix != survey.deployed:
        found[prefix] = Layout(prefix, survey.init, is_temporary=True)
    if survey.deployed and not only_temporary:
        found[survey.deployed] = Layout(survey.deployed, survey.init, is_temporary=False)
    if prefix:
        found = {path: each for path, each in found.items() if path == prefix}
    if not found:
        where = f" in {prefix}" if prefix else ""
        hint = "" if prefix else "; for a temporary deploy with --prefix, give that here too"
        if "unit" in survey.has and not survey.deployed:
            hint = "; for a pip installation, run `perfboard service uninstall` there"
        _say(f"Nothing is deployed{where} on {session.address.host}{hint}.")
    for layout in found.values():
        planning.check_removable(survey, layout)
        removed = f"remove {layout.service_file}, the bundle in {layout.prefix}, and links to them"
        _announce(session, ["stop the daemon", removed, "keep the runs and the keys"])
        if dry_run:
            continue
        try:
            answer = steps.ask_installer(session, layout.bundle, Remove(layout))
        except steps.BundleDoesNotRun as error:
            raise BoardError(f"{error}\nDeploy again to repair it, and then remove it") from None
        _say(" ".join(["Removed.", *answer.notes]))
