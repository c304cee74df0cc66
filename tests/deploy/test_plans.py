"""What a deploy decides from what a board says, and the files and addresses that it is given."""

import gzip
import hashlib
import io
import json
import tarfile
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard import pairing
from perfboard.bundle.archive import open_bundle
from perfboard.bundle.contents import damaged_files
from perfboard.deploy import plan as planning
from perfboard.deploy.changes import Changes
from perfboard.deploy.session import Result
from perfboard.deploy.steps import remove_uploads
from perfboard.deploy.survey import parse_survey
from perfboard.errors import BoardError
from perfboard.ssh import SshAddress
from perfboard_core.errors import InputError
from tests.support import run_cli

FOLDERS = ["/opt/perfboard", "/etc", "/var/lib", "/usr/local/bin", "/usr/bin"]
FOLDERS += [f"{top}/perfboard-temporary" for top in ("/run", "/tmp", "/dev/shm")]
DF = "Filesystem 1024-blocks Used Available Capacity Mounted on /dev/root 90000 100 {} 1% / "


def write_bundle(path, files=None, unlisted=None, architecture="aarch64"):
    files = {"bin/perf": b"perf"} if files is None else files
    sums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    contents = {"format": 1, "version": "1", "architecture": architecture, "source_sha256": ""}
    contents["components"] = [{"name": "a", "version": "1", "origin": "", "files": sums}]
    everything = {**files, "contents.json": json.dumps(contents).encode(), **(unlisted or {})}
    with tarfile.open(path, "w:gz") as archive:
        for name, data in everything.items():
            member = tarfile.TarInfo(f"perfboard/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def survey(*more, machine="aarch64", mounts=(), free_kib=80000):
    lines = [f"machine {machine}", "memory 262144", "has perf-events", "init rcS"]
    lines += [f"mount {each} 0 0" for each in ("/dev/root / ext4 rw", *mounts)]
    for path in FOLDERS:
        lines += [f"folder {path}", f"real {path}", f"df {DF.format(free_kib)}", "exists yes"]
    return parse_survey([*lines, *more])


@pytest.fixture
def small(tmp_path):
    return open_bundle(write_bundle(tmp_path / "b.tar.gz"))


@pytest.mark.parametrize(
    ("machine", "message"),
    [("armv7l", "is for aarch64.*make bundle ARCH=armv7"), ("armv6l", "armv6l.*only for.*pip")],
)
def test_the_wrong_architecture_is_named(small, machine, message):
    with pytest.raises(BoardError, match=message):
        planning.make_plan(survey(machine=machine), small, None, is_temporary=False)


def test_a_bundle_without_perf_needs_the_boards(tmp_path):
    bundle = open_bundle(write_bundle(tmp_path / "b.tar.gz", {"a": b""}))

    assert planning.make_plan(survey("has perf"), bundle, None, is_temporary=False)
    with pytest.raises(BoardError, match="a perf that runs"):
        planning.make_plan(survey(), bundle, None, is_temporary=False)


@pytest.mark.parametrize(
    ("mounts", "data_dir"),
    [
        ([], "/var/lib/perfboard"),
        (["tmpfs /var tmpfs rw"], "/opt/perfboard/data"),
        (["tmpfs /var/lib tmpfs rw", "/dev/sda1 /var/lib ext4 rw"], "/var/lib/perfboard"),
        (["tmpfs /var/li tmpfs rw"], "/var/lib/perfboard"),
    ],
)
def test_keys_go_where_they_survive_a_reboot(small, mounts, data_dir):
    plan = planning.make_plan(survey(mounts=mounts), small, None, is_temporary=False)

    assert plan.data_dir == data_dir


def test_a_temporary_daemon_passes_over_a_full_tmpfs_for_a_ramfs(small):
    board = survey(mounts=["tmpfs /run tmpfs rw", "ramfs /tmp ramfs rw"], free_kib=0)
    board.folders["/tmp/perfboard-temporary"].free_bytes = None

    plan = planning.make_plan(board, small, None, is_temporary=True)

    assert plan.layout.prefix == "/tmp/perfboard-temporary"


def test_a_temporary_daemon_runs_only_from_ram_that_is_roots(small):
    mounts = ["tmpfs /run tmpfs rw,noexec", "tmpfs /dev/shm tmpfs rw"]

    plan = planning.make_plan(survey(mounts=mounts), small, None, is_temporary=True)

    assert (plan.layout.prefix, plan.quota_mib) == ("/dev/shm/perfboard-temporary", 32)
    with pytest.raises(BoardError, match=r"noexec; /tmp.* not in RAM; /dev.* not root's own"):
        planning.make_plan(survey("foreign yes", mounts=mounts), small, None, is_temporary=True)


def test_an_upload_that_was_cut_off_counts_as_room(small):
    folder = ["folder /opt/perfboard", f"df {DF.format(0)}", "bundle bundle-0000000a/perfboard"]
    in_use, cut_off = "upload bundle-0000000a 60000\t/x", "upload bundle-0000000b 9000\t/x"

    def check(*lines):
        planning.check_room(
            planning.make_plan(survey(*lines), small, None, is_temporary=False), small
        )

    check(*folder, in_use, cut_off)
    with pytest.raises(BoardError, match=r"has 0 MB free.*--remove"):
        check(*folder, in_use)


@pytest.mark.parametrize(("more", "removed"), [([], ["/p/bundle-0000000b"]), (["busy yes"], [])])
def test_an_upload_that_another_deploy_has_put_to_use_is_not_removed(more, removed):
    names = ["bundle-0000000a", "bundle-0000000b"]
    now = ["folder /p", f"bundle {names[0]}/perfboard", *(f"upload {each} 1" for each in names)]
    session = Mock(**{"run_script.return_value": Result(0, [*now, *more, "end "], "")})

    remove_uploads(session, "/p", names)

    assert [path for call in session.run.call_args_list for path in call.args[2:]] == removed


KEYS = st.sampled_from(["mount", "folder", "real", "df", "upload", "bundle", "memory", "init"])


@given(st.lists(st.tuples(KEYS, st.text() | st.text("0179 /%\\-bundle"))))
def test_whatever_a_board_says_only_uploads_are_ever_removed(lines):
    found = parse_survey(" ".join(line) for line in lines)

    for folder in found.folders.values():
        assert all(name.startswith("bundle-") and len(name) == 15 for name in folder.leftovers)


@pytest.mark.parametrize(
    ("unlisted", "message"),
    [
        ({"bin/perf": b"other"}, "bin/perf is not as"),
        ({"extra": b""}, "extra is not as"),
        ({"../../etc/passwd": b""}, "it holds"),
        ({"contents.json": b'{"format": 2}'}, "later release"),
    ],
)
def test_an_archive_that_is_not_as_listed_is_refused(tmp_path, unlisted, message):
    with pytest.raises(InputError, match=message):
        open_bundle(write_bundle(tmp_path / "b.tar.gz", unlisted=unlisted))


def test_no_damage_to_an_archive_passes(small, tmp_path, seeded_random):
    whole, random, path = small.path.read_bytes(), seeded_random(1), tmp_path / "damaged"
    for _ in range(200):
        at = random.randrange(len(whole))
        path.write_bytes(
            whole[:at] + random.choice([b"", bytes([whole[at] ^ 4]) + whole[at + 1 :]])
        )
        try:
            open_bundle(path)
        except InputError as error:
            assert "make bundle" in str(error)
        else:  # as gzip's header has fields that mean nothing
            assert gzip.decompress(path.read_bytes()) == gzip.decompress(whole)


def test_a_copy_is_verified(small, tmp_path):
    with tarfile.open(small.path) as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "perfboard"

    assert damaged_files(folder, small.contents_sha256) == []
    assert damaged_files(folder, "0" * 64) == ["contents.json"]
    (folder / "bin/perf").write_text("pref")
    assert damaged_files(folder, small.contents_sha256) == ["bin/perf"]


def test_changes_are_taken_back(tmp_path):
    file, link, new = (tmp_path / name for name in ("file", "link", "new"))
    file.write_text("old")
    file.chmod(0o600)
    link.symlink_to("nowhere")
    changes = Changes()

    for path in (file, link, new):
        changes.write(path, b"new")
        changes.link(path, tmp_path)
    changes.undo()

    assert sorted(tmp_path.iterdir()) == [file, link]
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("old", 0o600)
    assert str(link.readlink()) == "nowhere"


@pytest.mark.parametrize(
    ("text", "endpoint", "ending"),
    [
        ("cam1", "ssh://cam1", ["--", "cam1"]),
        ("ssh://root@cam1:2222/", "ssh://root@cam1:2222", ["root", "-p", "2222", "--", "cam1"]),
        (
            "a@corp.example@cam1/7411",
            "ssh://a@corp.example@cam1/7411",
            ["a@corp.example", "--", "cam1"],
        ),
        ("root@fe80::7%eth0", "ssh://root@[fe80::7%eth0]", ["root", "--", "fe80::7%eth0"]),
    ],
)
def test_ssh_addresses(text, endpoint, ending, monkeypatch):
    monkeypatch.setattr("shutil.which", str)
    address = SshAddress.parse(text)

    assert address.endpoint == pairing.endpoint_of(endpoint) == endpoint
    assert address.command()[-len(ending) :] == ending


@given(st.text("-@:/[]%a1 ;$`'\n.", max_size=12))
def test_no_address_becomes_an_option_or_a_command(text):
    try:
        address = SshAddress.parse(text)
    except InputError as error:
        assert "[USER@]HOST" in str(error)
    else:
        assert SshAddress.parse(address.endpoint) == address
        for word in (address.user, address.host):
            assert not word.startswith("-") and not set(word) & set(" ;$`'\n")


def test_forgetting_a_board_forgets_both_ways_to_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFBOARD_HOME", str(tmp_path))
    pairing.remember_boards(dict.fromkeys(["tcp://a:7410", "ssh://a", "tcp://b:7410"], "1" * 64))

    assert run_cli("keys", "forget", "a").returncode == 0

    assert pairing.board_key("ssh://root@a") is None
    assert pairing.board_key("ssh://root@b") == "1" * 64
