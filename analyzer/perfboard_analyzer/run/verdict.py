"""How the run ended, what triggered it, and how far its figures can be trusted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from perfboard_analyzer.report.document import Section
from perfboard_analyzer.report.numbers import microseconds
from perfboard_analyzer.scope import Scope
from perfboard_converters.model import RunInfo

_SOUND_STATUSES = ("finished", "converting", "recording")  # the last two while it is being saved


def mapping(value: object) -> dict[str, Any]:
    """A part of a run's JSON files, which may be absent, null or damaged."""
    return value if isinstance(value, dict) else {}


@dataclass
class Verdict:
    scope: Scope
    run: RunInfo

    @property
    def _entries(self) -> list[dict[str, Any]]:
        found = mapping(self.run.manifest.get("quality")).get("findings")
        return [e for e in found if isinstance(e, dict)] if isinstance(found, list) else []

    @property
    def _trigger(self) -> dict[str, Any] | None:
        trigger = mapping(self.run.manifest.get("trigger"))
        return trigger if isinstance(trigger.get("time_ns"), int) else None

    def describe(self) -> str:
        """`run 0007 of ./duty on cam1, pass process`."""
        manifest = self.run.manifest
        words = (
            ("run {}", manifest.get("id")),
            (" of {}", mapping(manifest.get("target")).get("description")),
            (" on {}", mapping(manifest.get("board")).get("hostname")),
            (", pass {}", self.run.recording.get("name")),
        )
        return "".join(form.format(value) for form, value in words if value).strip(", ")

    def to_json(self) -> dict[str, Any]:
        trigger = self._trigger
        return {
            **{key: self.run.manifest.get(key) for key in ("id", "status", "board", "target")},
            "pass": self.run.recording.get("name"),
            "ended_by": self.run.recording.get("ended_by"),
            "trigger": trigger
            and {
                "rule": trigger.get("rule"),
                "detail": trigger.get("detail"),
                "at_us": microseconds(trigger["time_ns"] - self.scope.origin_ns),
            },
            "verdict": self._entries,
        }

    def findings(self) -> list[str]:
        """What must be known before the rest is read."""
        findings = []
        manifest = self.run.manifest
        if manifest.get("status", "finished") not in _SOUND_STATUSES:
            cause = f" ({manifest['error']})" if manifest.get("error") else ""
            findings.append(f"The run did not finish: its status is {manifest['status']}{cause}.")
        if trigger := self._trigger:
            detail = f": {trigger['detail']}" if trigger.get("detail") else ""
            at = self.scope.moment(trigger["time_ns"]).text
            findings.append(f"Snapshot triggered at {at} by {trigger.get('rule')}{detail}.")
        return findings

    @property
    def _warnings(self) -> list[dict[str, Any]]:
        return [entry for entry in self._entries if entry.get("level") != "note"]

    def cautions(self) -> list[str]:
        """Those that reading the run has not just warned of again."""
        told = self.scope.profile.warnings
        # Reading judges missing names afresh, as --symfs may have mended them.
        codes = {"unknown-symbols", *self.scope.profile.verdict_codes.values()}

        def is_told(entry: dict[str, Any]) -> bool:
            return any(warning.startswith(str(entry.get("message"))) for warning in told)

        untold = (e for e in self._warnings if not is_told(e))
        return [f"Caution: {_sentence(e)}" for e in untold if e.get("code") not in codes]

    def sections(self) -> list[Section]:
        if not self.run.manifest.get("quality"):
            return []
        overall = (
            "Read these figures with the warnings and cautions above."
            if self._warnings
            else "Nothing was found that makes this run's figures doubtful."
        )
        notes = [f"Note: {_sentence(e)}" for e in self._entries if e.get("level") == "note"]
        return [Section("Verdict", [overall, *notes])]


def _sentence(entry: dict[str, Any]) -> str:
    message, remedy = (str(entry.get(key) or "").rstrip(". ") for key in ("message", "remedy"))
    return f"{message} ({remedy})." if remedy else f"{message}."
