"""`perfboard service` on an image. tests/board runs it under a real systemd."""

import os

import pytest
from click.testing import CliRunner

from perfboard import service
from perfboard.commands.service import command
from perfboard_controller.config import load_config
from perfboard_core.errors import InputError
from tests.support import run_cli

UNIT = "etc/systemd/system/perfboard.service"
LINK = "etc/systemd/system/multi-user.target.wants/perfboard.service"
CONFIG = "etc/perfboard/perfboard.toml"


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def run(action, image, *arguments):
    result = CliRunner().invoke(
        command, [action, "--root", str(image), *arguments], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def image(tmp_path):
    """A root with perfboard in a virtual environment, whose interpreter is an absolute link."""
    root = tmp_path / "image"
    put(root / "usr/bin/python3.99")
    put(root / "opt/perfboard/lib/python3.99/site-packages/perfboard_controller/__init__.py")
    (root / "opt/perfboard/bin").mkdir()
    (root / "opt/perfboard/bin/python3").symlink_to("/usr/bin/python3.99")
    return root


def test_install_enables_the_service_with_the_boards_own_paths(image):
    result = run_cli("service", "install", "--root", image)

    assert result.returncode == 0, result.stderr
    unit = (image / UNIT).read_text()
    assert "\nExecStart=/opt/perfboard/bin/python3 -m perfboard serve --config /etc/" in unit
    assert str(image) not in unit
    assert os.readlink(image / LINK) == f"/{UNIT}"
    assert (image / CONFIG).read_text() == service.shipped("perfboard.toml")


def test_an_image_gets_a_mount_point_but_no_key_that_its_boards_would_share(image):
    run("install", image)

    assert listing(image / "var/lib/perfboard") == []
    assert (image / "var/lib/perfboard").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("folder", ["usr/local/lib/python3.99", "usr/lib/python3"])
def test_the_distributions_interpreter_is_found(tmp_path, folder):
    put(tmp_path / "usr/bin/python3")
    put(tmp_path / folder / "dist-packages/perfboard_controller/__init__.py")

    assert service.find_python(service.Root(tmp_path)) == "/usr/bin/python3"


def test_an_image_without_perfboard_is_refused(tmp_path):
    put(tmp_path / "usr/bin/python3")

    result = run_cli("service", "install", "--root", tmp_path)

    assert result.returncode == 2
    assert "--python" in result.stderr
    assert listing(tmp_path) == ["usr", "usr/bin", "usr/bin/python3"]


def test_a_data_partition_is_waited_for_and_var_is_left_alone(image):
    run("install", image, "--data-dir", "/data/my runs 100%/")

    unit = (image / UNIT).read_text()
    assert '\nRequiresMountsFor="/data/my runs 100%%"\n' in unit.partition("[Service]")[0]
    assert '\nReadWritePaths="-/data/my runs 100%%"\n' in unit
    assert "StateDirectory" not in unit
    assert load_config(image / CONFIG, {}, {}).data_dir == "/data/my runs 100%"
    assert not (image / "var").exists()


def test_an_existing_configuration_is_kept_and_followed(image):
    put(image / CONFIG, 'data_dir = "/data/p"\n')

    run("install", image)
    output = run("install", image)

    assert (image / CONFIG).read_text() == 'data_dir = "/data/p"\n'
    assert f"Kept {image / CONFIG}" in output
    assert "\nRequiresMountsFor=/data/p\n" in (image / UNIT).read_text()


def test_an_image_made_by_an_ordinary_user_gets_roots_data_folder(image, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    put(image / CONFIG, "insecure = false\n")

    run("install", image)

    assert "\nStateDirectory=perfboard\n" in (image / UNIT).read_text()


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        ("[storage]\nquota = 5", [], "quota"),
        ("listen = [", [], "not valid TOML"),
        ("", ["--data-dir", "/data"], "never overwritten"),
        (None, ["--data-dir", "data"], "absolute path"),
        (None, ["--data-dir", "/data\nUser=x"], "cannot be used"),
        (None, ["--data-dir", '/da"ta'], "cannot be used"),
        (None, ["--python", "/bin/sh"], "there is no /bin/sh"),
    ],
)
def test_a_refusal_changes_nothing(image, config, arguments, message):
    if config is not None:
        put(image / CONFIG, config)
    before = listing(image)

    with pytest.raises(InputError, match=message):
        run("install", image, *arguments)

    assert listing(image) == before


@pytest.mark.parametrize("relative", [False, True])
def test_an_images_links_never_lead_to_the_host(image, tmp_path, relative):
    outside = tmp_path / "outside"
    outside.mkdir()
    (image / "etc").symlink_to("../outside" if relative else outside)

    run("install", image)

    assert listing(outside) == []
    inside = image / ("outside" if relative else outside.relative_to("/"))
    assert (inside / "systemd/system/perfboard.service").is_file()


def test_a_loop_of_links_is_named(image):
    (image / "etc").symlink_to("/etc")

    with pytest.raises(InputError, match="loop"):
        run("install", image)


@pytest.mark.parametrize("is_edited", [False, True])
def test_uninstall_keeps_runs_and_changed_settings(image, is_edited):
    run("install", image)
    manifest = put(image / "var/lib/perfboard/runs/0001/manifest.json")
    if is_edited:
        put(image / CONFIG, "insecure = true\n")

    run("uninstall", image)

    assert not os.path.lexists(image / UNIT)
    assert not os.path.lexists(image / LINK)
    assert manifest.exists()
    assert (image / CONFIG).exists() == is_edited
    assert "not installed" in run("uninstall", image)


def test_without_systemd_the_alternatives_are_named(monkeypatch):
    monkeypatch.setattr(os.path, "isdir", lambda path: False)

    with pytest.raises(service.PerfboardError, match=r"--root DIR.*perfboard serve"):
        list(service.install_live(None, None))
