"""Opening what an earlier release stored."""

import re

from msgspec.structs import replace

from perfboard_core.diagnostics import Diagnostic, Origin
from perfboard_core.manifest import NOT_CONVERTED, Manifest

_FOUND_BY_CONVERTING = {
    **dict.fromkeys(("lost-samples", "throttled", "unknown-symbols", "conversion"), Origin.READING),
    **dict.fromkeys(("no-samples", "few-samples", "shallow-stacks"), Origin.SAMPLES),
}
_ONE_CAUSE = ("user-space-only", NOT_CONVERTED)  # so that finding them again adds nothing
_PASS = re.compile(r"pass '(\w+)'")


def upgrade_diagnostics(manifest: Manifest) -> None:
    """The first release stored no origin, subject or passes: they are taken from its words."""
    every_pass = tuple(each.name for each in manifest.passes)
    manifest.quality.findings = [
        each if each.actions or each.subject or each.passes else _upgraded(each, every_pass)
        for each in manifest.quality.findings
    ]


def _upgraded(old: Diagnostic, every_pass: tuple[str, ...]) -> Diagnostic:
    origin = _FOUND_BY_CONVERTING.get(old.code)
    if old.code == "short-buffer" and old.message.endswith("it filled up"):
        origin = Origin.SAMPLES
    if origin is None:
        origin = Origin.WRITING if old.code == NOT_CONVERTED else Origin.RECORDING
        subject = "" if old.code in _ONE_CAUSE else old.message
        return replace(old, origin=origin, subject=subject)
    passes = tuple(_PASS.findall(old.message)[:1]) or every_pass
    subject = old.message if old.code == "conversion" else ""
    return replace(old, origin=origin, subject=subject, passes=passes)
