"""A board's findings as diagnostics, whose remedies name the command line's flags."""

import msgspec

from perfboard_core.diagnostics import Action, Diagnostic, diagnose
from perfboard_proto import perfboard_pb2 as wire


def diagnostics_of(
    message: wire.ReportToFrontR | wire.WatchStateR | wire.ProgressR,
) -> list[Diagnostic]:
    if not message.Findings:  # the first release describes a watch by its texts alone
        return [Diagnostic("", text, "") for text in message.Warnings]
    return list(map(_diagnostic, message.Findings))


def _diagnostic(finding: wire.Finding) -> Diagnostic:
    if not finding.Actions:  # from the first release, or from a run that it made
        return Diagnostic(finding.Code, finding.Message, finding.Remedy, finding.Level)
    actions = (Action(each.Text, each.Flag, each.Setting, _value(each)) for each in finding.Actions)
    return diagnose(finding.Code, finding.Message, *actions, level=finding.Level)


def _value(action: wire.Action) -> str | bool | int | None:
    try:
        value: str | bool | int = msgspec.json.decode(action.Value, type=str | bool | int)
    except msgspec.DecodeError:  # unset, or of a kind that only a later release knows
        return None
    return value
