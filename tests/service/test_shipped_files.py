"""The unit and the example configuration."""

import re
import shutil
import subprocess
import sys

import msgspec
import pytest

from perfboard import service
from perfboard_controller import config
from tests.support import require

EXAMPLE = service.shipped("perfboard.toml")


def load(tmp_path, text):
    path = tmp_path / "perfboard.toml"
    path.write_text(text)
    return config.load_config(path, {}, {})


def uncomment(text):
    return re.sub(r"(?m)^#(?=[a-z\[])", "", text)


@pytest.mark.parametrize("data_dir", [service.STATE_DIR, "/data/my runs 100%"])
def test_systemd_accepts_every_line_of_the_unit(tmp_path, data_dir):
    require(shutil.which("systemd-analyze"), "systemd is not installed")
    unit = tmp_path / service.NAME
    unit.write_text(service.render_unit(sys.executable, data_dir))

    result = subprocess.run(
        ["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True, text=True
    )

    assert (result.returncode, result.stderr) == (0, "")


def test_the_example_names_every_setting():
    sections = (config.Config, config.Storage, config.Launch, config.AllowedCommand, config.Watch)
    sections += (config.Probes,)
    settings = [field.name for section in sections for field in msgspec.structs.fields(section)]

    named = re.findall(r"(?m)^(?:\[+(?:launch\.)?)?(\w+)(?: =|\])", uncomment(EXAMPLE))

    assert sorted(named) == sorted(settings)


def test_the_examples_in_the_example_are_valid(tmp_path):
    settings = load(tmp_path, uncomment(EXAMPLE))

    assert settings.launch.allow[0].arguments == ("--frames", "300")
    assert settings.watch.rules


def test_the_defaults_in_the_example_are_the_real_ones(tmp_path):
    paragraphs = [text for text in EXAMPLE.split("\n\n") if "Example:" not in text]

    shown = load(tmp_path, uncomment("\n\n".join(paragraphs)))

    assert shown == config.Config(
        listen=("tcp://*:7410", "ipc:///run/perfboard/perfboard.sock"),
        data_dir=service.STATE_DIR,
        launch=config.Launch(user="nobody"),
    )
