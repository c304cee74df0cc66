"""How the run ended, what triggered it, and how far its figures can be trusted."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from perfboard_analyzer.report.document import Section
from perfboard_analyzer.report.numbers import microseconds
from perfboard_analyzer.scope import Scope
from perfboard_converters.model import RunInfo
from perfboard_core.diagnostics import NOTE, WARNING, Diagnostic, Origin
from perfboard_core.manifest import UNFINISHED


def cautions(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """The warnings that are not among the profile's `warnings`, as findings."""
    others = (each for each in diagnostics if each.origin is not Origin.READING)
    return [f"Caution: {each.text}." for each in others if each.level == WARNING]


@dataclass
class Verdict:
    scope: Scope
    run: RunInfo

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Of the whole run, with this pass as it reads now."""
        return self.run.manifest.verdict(self.run.recorded.name, self.scope.profile.diagnostics)

    def describe(self) -> str:
        """`run 0007 of ./duty on cam1, pass process`."""
        manifest = self.run.manifest
        words = (
            ("run {}", manifest.id),
            (" of {}", manifest.target.description),
            (" on {}", manifest.board.hostname),
            (", pass {}", self.run.recorded.name),
        )
        return "".join(form.format(value) for form, value in words if value).strip(", ")

    def to_json(self) -> dict[str, Any]:
        manifest, trigger = self.run.manifest, self.run.manifest.trigger
        return {
            "id": manifest.id,
            "status": manifest.status,
            "board": msgspec.to_builtins(manifest.board),
            "target": msgspec.to_builtins(manifest.target),
            "pass": self.run.recorded.name,
            "ended_by": self.run.recorded.ended_by,
            "trigger": trigger
            and {
                "rule": trigger.rule,
                "detail": trigger.detail,
                "at_us": microseconds(trigger.time_ns - self.scope.origin_ns),
            },
            "verdict": msgspec.json.decode(msgspec.json.encode(self.diagnostics)),
        }

    def findings(self) -> list[str]:
        """What must be known before the rest is read."""
        findings = []
        manifest = self.run.manifest
        if manifest.status not in ("finished", *UNFINISHED):  # unfinished while it is being saved
            cause = f" ({manifest.error})" if manifest.error else ""
            findings.append(f"The run did not finish: its status is {manifest.status}{cause}.")
        if trigger := manifest.trigger:
            detail = f": {trigger.detail}" if trigger.detail else ""
            at = self.scope.moment(trigger.time_ns).text
            findings.append(f"Snapshot triggered at {at} by {trigger.rule}{detail}.")
        return findings

    def cautions(self) -> list[str]:
        """With what only the manifest has: other passes, and the converted files."""
        own = self.scope.profile.diagnostics
        causes = {each.cause for each in own}
        others = [each for each in self.diagnostics if each.cause not in causes]
        return cautions(own) + [f"Caution: {e.text}." for e in others if e.level == WARNING]

    def sections(self) -> list[Section]:
        overall = (
            "Read these figures with the warnings and cautions above."
            if any(each.level == WARNING for each in self.diagnostics)
            else "Nothing was found that makes this run's figures doubtful."
        )
        notes = [f"Note: {each.text}." for each in self.diagnostics if each.level == NOTE]
        return [Section("Verdict", [overall, *notes])]
