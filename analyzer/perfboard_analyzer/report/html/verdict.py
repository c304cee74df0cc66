"""What a page says beside its findings: whether they can be trusted."""

from typing import NamedTuple

from perfboard_analyzer.report.document import Caution, Document, Note, VerdictSection
from perfboard_analyzer.report.numbers import plural


class PageVerdict(NamedTuple):
    doubts: list[str]
    notes: list[str]

    @classmethod
    def of(cls, document: Document) -> "PageVerdict":
        cautions = [each for each in document.findings if isinstance(each, Caution)]
        sections = [each for each in document.sections if isinstance(each, VerdictSection)]
        notes = [block for each in sections for block in each.blocks if isinstance(block, Note)]
        return cls([*document.warnings, *cautions], [*notes])

    @property
    def state(self) -> str:
        if self.doubts:
            return f"Read with care: {plural(len(self.doubts), 'warning')}."
        return "Nothing was found that makes these figures doubtful."
