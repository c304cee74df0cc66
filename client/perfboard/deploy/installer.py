"""The part of a deploy that runs on the board, from the bundle. It reads one order, as JSON."""

import contextlib
import fcntl
import itertools
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from perfboard import service
from perfboard.bundle.contents import damaged_files
from perfboard.deploy import layout as places
from perfboard.deploy.changes import Changes
from perfboard.deploy.init_systems import Service, service_of
from perfboard.deploy.layout import Answer, Install, Layout, Order, Remove
from perfboard_controller import keys
from perfboard_controller.config import Config, load_config
from perfboard_controller.errors import SetupError
from perfboard_controller.locations import SYSTEM_SOCKET
from perfboard_core.errors import PerfboardError


def _verify(contents_sha256: str) -> None:
    if damaged := damaged_files(Path(sys.prefix), contents_sha256):
        raise PerfboardError(
            f"the upload is damaged ({len(damaged)} of its files, such as {damaged[0]}): deploy "
            "again, and check the board's disk if that does not help"
        )


@contextlib.contextmanager
def _alone_in(prefix: Path) -> Iterator[None]:
    with open(prefix / places.INSTALLER_PID, "ab", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PerfboardError("another deploy is at work on the board: try again") from None
        file.truncate(0)
        with contextlib.suppress(OSError):  # removing must work on a full disk
            file.write(b"%d\n" % os.getpid())
        try:
            yield
        finally:
            os.unlink(file.name)


def _install(order: Install) -> Answer:
    layout, changes = order.layout, Changes()
    daemon = service_of(layout)
    replaced = service_of(order.replaced) if order.replaced else None
    earlier_prefix = None if layout.is_temporary else _deployed_prefix()
    stopped = None
    try:
        if order.upload:
            _verify(order.contents_sha256)
            os.sync()
        if not os.path.lexists(layout.settings):
            changes.write(layout.settings, _new_settings(order).encode())
        config = load_config(Path(layout.settings), {}, {})
        running = next((each for each in (replaced, daemon) if each and each.is_running()), None)
        board_key = _pair(config, order)
        has_moved = running is replaced or earlier_prefix not in (None, layout.prefix)
        if running and (order.upload or has_moved or _have_settings_changed(layout)):
            _refuse_during_a_run(load_config(Path((order.replaced or layout).settings), {}, {}))
            stopped = running  # even one that is slow to stop will do so
            running.stop()
        _switch(order, config, changes)
        if stopped or not running:
            try:
                changes.write(_settings_at_start(layout), Path(layout.settings).read_bytes(), 0o600)
                daemon.start()
            except BaseException:
                daemon.stop()
                raise
    except Exception as error:  # whatever it is, the board must not be left half switched
        changes.undo()
        outcome = _start_again(stopped) if stopped else "Nothing was installed."
        if order.upload:
            shutil.rmtree(Path(layout.prefix, order.upload), ignore_errors=True)
        raise PerfboardError(f"{str(error).strip()}\n{outcome}") from None
    notes = []
    try:
        _remove_earlier(order, earlier_prefix)
    except OSError as error:  # the new one runs, and must still be paired
        notes.append(f"the earlier bundle could not be removed ({error}): remove it by hand")
    ports = (each.rpartition(":")[2] for each in config.listen if each.startswith("tcp://"))
    tcp_ports = [int(port) for port in ports if port.isdecimal() and int(port)]
    return Answer(notes=notes, board_key=board_key, tcp_ports=tcp_ports)


def _start_again(earlier: Service) -> str:
    try:
        earlier.start()
    except (PerfboardError, OSError):
        return (
            "The earlier version is in place, but did not start either: fix the error above, "
            "and deploy again."
        )
    return "The earlier version is running again."


def _settings_at_start(layout: Layout) -> Path:
    """A copy, as a board's clock cannot say whether the settings are newer than the daemon."""
    return Path(layout.bundle).resolve().with_name("settings-at-start")


def _have_settings_changed(layout: Layout) -> bool:
    copy = _settings_at_start(layout)
    return not copy.exists() or copy.read_bytes() != Path(layout.settings).read_bytes()


def _deployed_prefix() -> str | None:
    return os.readlink(places.DEPLOYED_LINK) if os.path.islink(places.DEPLOYED_LINK) else None


def _new_settings(order: Install) -> str:
    text = service.render_config(order.data_dir)
    text = text.replace(
        f"ipc://{SYSTEM_SOCKET}", f"ipc://{order.layout.runtime_folder / SYSTEM_SOCKET.name}"
    )
    if order.quota_mib:
        quota = f"#quota_mib = {Config().storage.quota_mib}"
        text = text.replace(quota, f"quota_mib = {order.quota_mib}")
    return text


def _pair(config: Config, order: Install) -> str:
    """Admit the host, under a name that no other has. Returns the board's key, if it is used."""
    config.data_path.mkdir(mode=0o700, parents=True, exist_ok=True)
    pair = keys.ensure_pair(keys.board_key_path(config.keys_path))
    clients = keys.read_list(keys.clients_path(config.keys_path))
    if order.client_key not in clients.values():
        numbered = (f"{order.client_name[:56]}-{number}" for number in itertools.count(2))
        names = itertools.chain([order.client_name], numbered)
        clients[next(name for name in names if name not in clients)] = order.client_key
        keys.write_list(keys.clients_path(config.keys_path), clients)
    return "" if config.insecure else pair.public


def _refuse_during_a_run(config: Config) -> None:
    from perfboard.errors import BoardError
    from perfboard.link import Link
    from perfboard_proto import perfboard_pb2 as wire

    endpoint = next((each for each in config.listen if each.startswith("ipc://")), None)
    if endpoint is None:
        return
    try:
        with contextlib.closing(Link(endpoint, None, patience_s=0)) as link:
            run_id = link.ask(wire.GetStatus, None, wire.StatusR, timeout_s=10).Run.RunId
    except BoardError:  # a daemon that does not answer is worth replacing
        return
    if run_id:
        raise PerfboardError(
            f"run {run_id} is in progress: wait, or `perfboard cancel` it, and try again"
        )


def _switch(order: Install, config: Config, changes: Changes) -> None:
    layout = order.layout
    if order.upload:
        changes.link(layout.bundle, layout.uploaded(order.upload).relative_to(layout.prefix))
    service_of(layout).write(changes, str(config.data_path))
    if not layout.is_temporary:
        changes.link(places.DEPLOYED_LINK, Path(layout.prefix))
    if order.command_link:
        changes.link(Path(order.command_link), layout.bundle / "bin/perfboard")


def _remove_earlier(order: Install, earlier_prefix: str | None) -> None:
    layout, replaced = order.layout, order.replaced
    # Under systemd, all temporary deployments have the same unit.
    if replaced and replaced.service_file != layout.service_file:
        service_of(replaced).remove()
    for prefix in filter(
        None, (layout.prefix, earlier_prefix, replaced.prefix if replaced else None)
    ):
        _remove_bundles(prefix, kept=Path(layout.bundle).resolve().parent.name)


def _remove_bundles(prefix: str, kept: str = "") -> None:
    """An earlier prefix may be the new one by another name, so what is kept is known by its own."""
    if not (kept and Path(prefix, kept).exists()):
        Path(prefix, "bundle").unlink(missing_ok=True)
    for upload in Path(prefix).glob(places.UPLOAD_PATTERN):
        if upload.name != kept:
            shutil.rmtree(upload)


def _remove(layout: Layout) -> Answer:
    daemon, settings = service_of(layout), Path(layout.settings)
    try:
        config = load_config(settings if settings.exists() else Path(os.devnull), {}, {})
    except SetupError:  # wrong settings must not keep it from being removed
        config = None
    if config and daemon.is_running():
        _refuse_during_a_run(config)
    daemon.stop()
    daemon.remove()
    for name in ("pid", "notify", "log", "log.1", SYSTEM_SOCKET.name, f"{SYSTEM_SOCKET.name}.lock"):
        Path(layout.runtime_folder, name).unlink(missing_ok=True)
    notes = [f"Kept the runs and the keys{f' in {config.data_path}' if config else ''}."]
    if layout.is_temporary or service.are_shipped_settings(settings):
        settings.unlink(missing_ok=True)
    elif settings.exists():
        notes.append(f"Kept {settings}, which has this board's settings.")
    if not layout.is_temporary:
        Path(places.DEPLOYED_LINK).unlink(missing_ok=True)
        for link in (Path(folder, "perfboard") for folder in places.COMMAND_FOLDERS):
            if link.is_symlink() and link.readlink().is_relative_to(layout.bundle):
                link.unlink()
    _remove_bundles(layout.prefix)
    return Answer(notes=notes)


def _carry_out(order: Order) -> Answer:
    if not isinstance(order, Install | Remove):
        _verify(order.contents_sha256)
        return Answer()
    layout = order.layout
    try:
        with _alone_in(Path(layout.prefix)):
            return _install(order) if isinstance(order, Install) else _remove(layout)
    finally:
        emptied = (
            [layout.runtime_folder, layout.settings.parent] if isinstance(order, Remove) else []
        )
        for folder in (*emptied, Path(layout.prefix)):
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def main() -> None:
    order: Order = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)
    # It finishes whatever becomes of the link. A handler, unlike SIG_IGN, is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    os.chdir("/")
    os.umask(0o022)
    try:
        answer = _carry_out(order)
    except (PerfboardError, SetupError, OSError) as error:
        answer = Answer(error=str(error))
    print(f"\n{places.ANSWER_MARK}{msgspec.json.encode(answer).decode()}")


if __name__ == "__main__":
    main()
