"""Every name that a release has is still there. The names are taken from the release itself."""

import re

import pytest
import tomli

from tests.compat.matching import assert_same
from tests.compat.versions import CURRENT, from_both, table_names
from tests.compat.wire import schema_of

pytestmark = pytest.mark.compat


def help_entries(text, title):
    """The entries under a title of --help, each on one line."""
    section = re.search(rf"^{title}:\n((?: .*\n?)+)", text, re.MULTILINE)
    return re.split(r"\n(?=  \S)", section[1]) if section else []


def describe_flags(text):
    flags = {}
    for entry in help_entries(text, "Options"):
        usage = re.split(r"\s{2,}", entry.strip())[0]
        names = re.findall(r"(?:^|[ ,])(--?\w[\w-]*)", usage)
        value = usage.rpartition(names[-1])[2].strip()
        choices = re.fullmatch(r"\[(.+\|.+)\]", value)
        default = re.search(r"\[default:\s+([\w.]+)[\];]", entry)
        for name in names:
            flags[name] = {
                "takes_value": bool(value),
                "choices": dict.fromkeys(choices[1].split("|") if choices else [], True),
                **({"default": default[1]} if default else {}),
            }
    return flags


def describe_commands(version):
    commands, level = {}, [[]]
    while level:
        texts = [each["stdout"] for each in version.outputs([*words, "--help"] for words in level)]
        below = []
        for words, text in zip(level, texts, strict=True):
            commands[" ".join(["perfboard", *words])] = describe_flags(text)
            below += [[*words, entry.split()[0]] for entry in help_entries(text, "Commands")]
        level = below
    return commands


def test_commands_flags_choices_and_defaults(release):
    old, new = from_both(release, describe_commands)
    documented = re.findall(r"^### (.+)", release.page("cli.md"), re.MULTILINE)
    assert {f"perfboard {name}" for name in documented} <= set(old)
    assert old["perfboard record"]["--call-graph"]["choices"]["dwarf"]
    for command in ("perfboard record", "perfboard watch"):
        old[command]["--call-graph"]["default"] = "auto"  # it was fp, which is still a choice
    assert_same(old, new)


def describe_schema(version):
    schema = schema_of(version)
    described = {"package": schema.package, "syntax": schema.syntax}
    for enum in schema.enum_type:
        described[enum.name] = {value.name: value.number for value in enum.value}
    for message in schema.message_type:
        fields = message.field
        described[message.name] = {
            # A released peer would not send a new required field.
            "required": sorted(each.name for each in fields if each.label == each.LABEL_REQUIRED),
            **{
                each.name: [each.number, each.label, each.type, each.type_name, each.default_value]
                for each in fields
            },
        }
    return described


def test_messages_fields_and_numbers(release):
    assert_same(*from_both(release, describe_schema))


def test_python_names_and_parameters(release):
    calls = [*table_names(release.page("client.md"), "Method"), "close", "__enter__", "__exit__"]
    methods = [call.partition("(")[0] for call in calls]
    old, new = from_both(release, lambda version: version.script("signatures.py", *methods))
    assert {f"Client.{method}" for method in methods} <= set(old)
    assert_same(old, new)
    for name, described in old.items():
        for parameter, added in new[name].get("parameters", {}).items():
            assert parameter in described["parameters"] or not added["required"], (name, parameter)


@pytest.mark.parametrize("page", ["verdict.md", "protocol.md"])
def test_codes_are_still_given_and_documented(release, page):
    """Most need a fault that cannot be caused here, so the source is searched for each."""
    codes = table_names(release.page(page), "Code")
    project = tomli.loads((CURRENT.source / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    files = [file for package in packages for file in (CURRENT.source / package).rglob("*.py")]
    source = "".join(file.read_text() for file in files)
    docs = "".join(file.read_text() for file in (CURRENT.source / "docs").rglob("*.md"))
    assert codes
    assert [code for code in codes if f'"{code}"' not in source] == []
    assert [code for code in codes if f"`{code}`" not in docs] == []
