"""How a run's manifest gathers the diagnostics of its passes, and opens those of a release."""

import json

from perfboard_core import actions
from perfboard_core.diagnostics import NOTE, Diagnostic, Origin, diagnose, merged
from perfboard_core.manifest import Manifest, Pass, PassSummary
from perfboard_core.migration import upgrade_diagnostics
from perfboard_core.run_folder import RunFolder


def unknown(share):
    return diagnose("unknown-symbols", share, actions.GIVE_SYMBOLS, origin=Origin.READING)


def two_passes():
    return Manifest(passes=[Pass("first", "a"), Pass("second", "b")], main_pass="first")


def convert(manifest, name, *diagnostics):
    manifest.record_conversion(manifest.find_pass(name), PassSummary(1, {}, list(diagnostics)))
    return [(each.message, each.passes) for each in manifest.verdict()]


def test_a_remedy_names_the_flag_or_the_setting():
    diagnostic = diagnose("shallow-stacks", "callers are missing", actions.USE_DWARF, "rebuild")
    assert diagnostic.remedy == "copy the stacks with --call-graph dwarf, or rebuild"
    for_ide = 'copy the stacks with the setting "callGraph": "dwarf", or rebuild'
    assert diagnostic.for_ide().text == f"callers are missing ({for_ide})"


def test_a_warning_outranks_a_note_of_the_same_cause_and_other_causes_stay():
    note = diagnose("a", "little", "x", level=NOTE)
    warning, other = diagnose("a", "much", "x"), diagnose("a", "other", "x", subject="b")
    assert merged([note, other, warning]) == [warning, other]


def test_a_cause_is_listed_once_until_no_pass_has_it():
    manifest = two_passes()
    assert convert(manifest, "second", unknown("20 %")) == [("in pass 'second', 20 %", ("second",))]
    assert convert(manifest, "first", unknown("90 %")) == [("90 %", ("first", "second"))]
    assert manifest.verdict("first", found=[]) == []
    assert [passes for _, passes in convert(manifest, "first")] == [("second",)]
    assert convert(manifest, "second") == []


def test_not_converted_lasts_until_the_last_pass_is():
    manifest = two_passes()
    manifest.add_diagnostic(diagnose("not-converted", "kept", "fetch", origin=Origin.WRITING))
    assert convert(manifest, "first") == [("kept", ())]
    assert convert(manifest, "second") == []


def test_the_findings_of_the_first_release_are_kept_and_can_be_replaced(tmp_path):
    findings = [
        {"code": code, "message": message, "remedy": "old advice", "level": "warning"}
        for code, message in (
            ("ignored-setting", "the unknown setting 'a' is ignored"),
            ("ignored-setting", "the unknown setting 'b' is ignored"),
            ("unknown-symbols", "90% of the samples of pass 'first' have no function name"),
            ("few-samples", "pass 'second' has 3 samples of work"),
        )
    ]
    passes = [{"name": name, "data": f"perf-{name}.data"} for name in ("first", "second")]
    stored = {"format": 1, "passes": passes, "main_pass": "first"}
    (tmp_path / "manifest.json").write_text(
        json.dumps(stored | {"quality": {"findings": findings}})
    )
    RunFolder.open(tmp_path).save()
    manifest = RunFolder.open(tmp_path).manifest

    verdict = manifest.verdict()
    assert [each.message for each in verdict] == [each["message"] for each in findings]
    assert {each.for_ide().remedy for each in verdict} == {"old advice"}
    convert(manifest, "first")
    codes = ["ignored-setting", "ignored-setting", "few-samples"]
    assert [each.code for each in manifest.verdict()] == codes


def test_a_cause_that_is_found_again_keeps_its_other_passes():
    manifest = two_passes()
    convert(manifest, "first", unknown("90 %"))
    convert(manifest, "second", unknown("80 %"))
    (again,) = manifest.verdict("first", found=[unknown("40 %")])
    assert (again.message, again.passes) == ("40 %", ("first", "second"))


def test_a_note_in_the_main_pass_leaves_the_warning_of_another():
    manifest = two_passes()
    little = diagnose("unknown-symbols", "2 %", "x", level=NOTE, origin=Origin.READING)
    convert(manifest, "first", little)
    expected = ("in pass 'second', 22 %", ("second", "first"))
    assert convert(manifest, "second", unknown("22 %")) == [expected]
    (shown,) = manifest.verdict("first", found=[little])
    assert (shown.level, shown.message, shown.passes) == ("warning", *expected)


def test_new_names_clear_what_the_first_release_stored_for_each_pass():
    manifest = two_passes()
    manifest.quality.findings = [
        Diagnostic("unknown-symbols", f"90% of pass '{name}' have no name", "old advice")
        for name in ("first", "second")
    ]
    upgrade_diagnostics(manifest)
    assert manifest.verdict("first", found=[]) == []
