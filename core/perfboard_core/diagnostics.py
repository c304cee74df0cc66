"""The one form of a warning or note about a recording. docs/verdict.md lists the codes."""

import enum
import json
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

WARNING, NOTE = "warning", "note"


class Origin(str, enum.Enum):
    """Who found it, which says whether it can be found again."""

    RECORDING = "recording"  # the daemon, as it recorded; only the manifest knows
    READING = "reading"  # a reader: something was lost, skipped, assumed or left unnamed
    SAMPLES = "samples"  # the assessment of what was read
    WRITING = "writing"  # about the converted files, not about the recording


class Action(Struct, frozen=True, omit_defaults=True):
    """One thing that the user can do. `text` is an imperative that names no flag or setting."""

    text: str
    flag: str = ""  # with its value, if it needs one: `--call-graph dwarf`
    setting: str = ""  # the same control in RunAdvancedSettings or a request, as a dotted path
    value: str | bool | int | None = None  # for the setting; None where the user must choose it

    def with_flag(self) -> str:
        return f"{self.text} with {self.flag}" if self.flag else self.text

    def with_setting(self) -> str:
        if not self.setting:
            return self.with_flag()
        value = "" if self.value is None else f": {json.dumps(self.value)}"
        return f'{self.text} with the setting "{self.setting}"{value}'


class Diagnostic(Struct, frozen=True):
    """Make one with `diagnose` or `skipped`. The texts are clauses, with no final full stop."""

    code: str
    message: str
    remedy: str  # the actions, as the command line words them
    level: str = WARNING
    actions: tuple[Action, ...] = ()  # alternatives, best first; none in an older manifest
    origin: Origin = Origin.RECORDING
    subject: str = ""  # tells apart the causes that share a code
    passes: tuple[str, ...] = ()  # of a run, in which it was found; none if it is of the whole run

    @property
    def cause(self) -> tuple[str, str]:
        """Diagnostics with the same cause are one diagnostic, whatever their figures."""
        return self.code, self.subject

    @property
    def text(self) -> str:
        return f"{self.message} ({self.remedy})" if self.remedy else self.message

    def with_actions(self, actions: Iterable[Action]) -> "Diagnostic":
        given = tuple(actions)
        remedy = _either(action.with_flag() for action in given)
        return replace(self, actions=given, remedy=remedy or self.remedy)

    def for_ide(self) -> "Diagnostic":
        """The same, with a remedy that names settings in place of flags."""
        remedy = _either(action.with_setting() for action in self.actions)
        return replace(self, remedy=remedy or self.remedy)


def diagnose(
    code: str,
    message: str,
    remedy: Action | str,
    *alternatives: Action | str,
    level: str = WARNING,
    origin: Origin = Origin.RECORDING,
    subject: str = "",
) -> Diagnostic:
    """A plain text stands for an action that has no flag or setting."""
    actions = tuple(
        Action(each) if isinstance(each, str) else each for each in (remedy, *alternatives)
    )
    wording = _either(action.with_flag() for action in actions)
    return Diagnostic(code, message, wording, level, actions, origin, subject)


def skipped(
    message: str,
    remedy: Action | str,
    *alternatives: Action | str,
    subject: str = "",
    origin: Origin = Origin.READING,
) -> Diagnostic:
    """Something that a reader or a writer skipped or assumed.

    Give a `subject` if the message holds a figure, so that two passes still report one cause.
    """
    return diagnose(
        "conversion", message, remedy, *alternatives, origin=origin, subject=subject or message
    )


def merged(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """One for each cause: its first warning, or else its first note, with all of its passes.

    The pass that it describes comes first.
    """
    by_cause: dict[tuple[str, str], Diagnostic] = {}
    for each in diagnostics:
        first = by_cause.setdefault(each.cause, each)
        shown = each if (first.level, each.level) == (NOTE, WARNING) else first
        passes = tuple(dict.fromkeys(shown.passes + first.passes + each.passes))
        by_cause[each.cause] = replace(shown, passes=passes)
    return list(by_cause.values())


def _either(texts: Iterable[str]) -> str:
    return ", or ".join(texts)
