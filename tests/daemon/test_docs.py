"""The manual says what the product does."""

import importlib.util
import re
import subprocess
import sys

import pytest

from perfboard_controller.adapter.settings import Settings
from perfboard_controller.errors import Code
from perfboard_proto import perfboard_pb2 as wire
from tests.support import REPOSITORY

DOCS = REPOSITORY / "docs"


def test_the_command_line_reference_is_current():
    path = REPOSITORY / "scripts/generate_cli_docs.py"
    spec = importlib.util.spec_from_file_location("generate", path)
    generator = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(generator)
    assert (DOCS / "cli.md").read_text() == generator.page_text(), "run `make generate`"


def test_the_protocol_page_has_every_type_setting_and_code():
    page = (DOCS / "protocol.md").read_text()
    wanted = [f"{number} `{name}`" for name, number in wire.TcbMessageType.items()]
    wanted += [f"`{name}" for name in Settings.__struct_encode_fields__]
    wanted += [f"`{code.value}`" for code in Code]
    assert [text for text in wanted if text not in page] == []


def test_the_verdict_page_has_every_finding():
    sources = "".join(path.read_text() for path in REPOSITORY.glob("*/perfboard*/**/*.py"))
    codes = set(re.findall(r'diagnose\(\s*"([a-z-]+)"', sources))
    tables = re.findall(r"(?m)^\| Code \|.*\n((?:\|.*\n)+)", (DOCS / "verdict.md").read_text())
    assert codes == set(re.findall(r"`([a-z-]+)`(?=(?:, `[a-z-]+`)* \| )", "".join(tables)))


@pytest.mark.parametrize(
    "page", [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_client_pages_example_runs(daemon, tmp_path):
    example = re.search(r"```python\n(.*?)```", (DOCS / "client.md").read_text(), re.DOTALL)[1]
    command = [sys.executable, "-c", example.replace("cam1", daemon.endpoint)]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert re.fullmatch(r"finished \S+ \[.*\]\nCPU: [\d.]+ %\n", output)
    assert (tmp_path / "copying/Trace-process.json").exists()
