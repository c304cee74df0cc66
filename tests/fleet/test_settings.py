"""Boards and labels from flags and from a file."""

import pytest

from perfboard.fleet.settings import load_settings
from perfboard_core.errors import InputError
from tests.support import REPOSITORY


def test_flags_add_to_a_file_as_people_save_it(tmp_path):
    (tmp_path / "sysroot").mkdir()
    text = """
        labels = { site = "lab", rack = "none" }
        collect = { dir = "glitches", quota_mib = 5 }
        [[boards]]
        address = "CAM1"
        labels = { rack = "ä 1" }
        symfs = ["sysroot"]
    """
    (tmp_path / "fleet.toml").write_text(text, "utf-8-sig", newline="\r\n")

    flags = {"collect.quota_mib": 7}
    settings = load_settings(tmp_path / "fleet.toml", ["b=::1", "ipc:///a"], ["site=x"], flags)

    assert [(each.name, each.address, each.labels) for each in settings.boards] == [
        ("cam1", "tcp://cam1:7410", {"site": "x", "rack": "ä 1"}),
        ("b", "tcp://[::1]:7410", {"site": "x", "rack": "none"}),
        ("ipc:///a", "ipc:///a", {"site": "x", "rack": "none"}),
    ]
    assert settings.boards[0].symfs == (str(tmp_path / "sysroot"),)
    assert (settings.collect.dir, settings.collect.quota_mib) == (str(tmp_path / "glitches"), 7)
    assert settings.metrics.startswith("127.0.0.1:")


def test_the_shipped_example_is_valid():
    settings = load_settings(REPOSITORY / "packaging/fleet/fleet.toml", [], [], {})
    assert [each.name for each in settings.boards] == ["cam1", "cam2"]


@pytest.mark.parametrize(
    ("boards", "labels", "flags", "message"),
    [
        ([], [], {}, "there are no boards"),
        (["cam1", "CAM1:7410"], [], {}, "2 boards have the address"),
        (["a=cam1", "a=cam2"], [], {}, "2 boards have the name a"),
        (["..=cam1"], [], {}, "cannot be named"),
        (["summary.txt=cam1"], [], {}, "cannot be named"),
        (["a="], [], {}, "boards\\[0\\].address"),
        (["no such"], [], {}, "not a board's address"),
        ([f"cam{number}" for number in range(501)], [], {}, "split them"),
        (["cam1"], ["rack"], {}, "has no value"),
        (["cam1"], ["rack=a,b"], {}, "no comma"),
        (["cam1"], ["rack=a\n"], {}, "printable"),
        (["cam1"], ["my-rack=a"], {}, "no name for a label"),
        (["cam1"], ["cpu=a53"], {}, "set by perfboard"),
        (["cam1"], [f"l{number}=a" for number in range(17)], {}, "at most 16"),
        (["cam1"], [], {"collect.quota_mib": 0}, "quota_mib"),
        (["cam1"], [], {"pyroscope.interval_s": 5}, "cannot be taken every 5 s"),
        (["cam1"], [], {"pyroscope.tenant": "a\n"}, "tenant"),
        (["cam1"], [], {"collect.quota_mib": 5}, "give --collect DIR too"),
        (["相" * 30 + "=cam1"], [], {"collect.dir": "a"}, "too long for a folder's name"),
        (["cam1"], [], {"collect.dir": ""}, "--collect is empty"),
        (["cam1"], [], {"symfs": ["/no/such"]}, "not a folder"),
    ],
)
def test_a_wrong_setting_is_named(boards, labels, flags, message):
    with pytest.raises(InputError, match=message):
        load_settings(None, boards, labels, flags)


def test_a_secret_in_the_file_is_refused_and_not_repeated(tmp_path):
    (tmp_path / "fleet.toml").write_text('[pyroscope]\npassword = "hunter2"')
    with pytest.raises(InputError, match=r"fleet.toml: no such setting: `password`") as caught:
        load_settings(tmp_path / "fleet.toml", ["cam1"], [], {})
    assert "hunter2" not in str(caught.value)
