"""What every writer is given."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from perfboard_converters.model import Profile, Samples
from perfboard_converters.options import Progress
from perfboard_converters.provenance import Provenance
from perfboard_converters.writers.json_text import struct_parts
from perfboard_core.diagnostics import Action, Diagnostic, Origin, merged, skipped

DEFAULT_MAX_TRACE_BYTES = 250_000_000  # viewers fail at about twice this


@dataclass
class Job:
    profile: Profile
    samples: Samples  # of the event to write; there may be none
    max_trace_bytes: int = DEFAULT_MAX_TRACE_BYTES
    progress: Progress | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)  # the writer's own

    def warn(self, subject: str, message: str, *remedies: Action | str) -> None:
        self.diagnostics.append(skipped(message, *remedies, subject=subject, origin=Origin.WRITING))

    def report(self, done: int, total: int) -> None:
        if self.progress:
            self.progress("Writing", done, total)

    def encode(self, provenance: Provenance) -> Iterator[bytes]:
        """The provenance as JSON in parts, with the diagnostics so far."""
        # What the daemon saw as it recorded is about the run, and stays in the manifest.
        known = [each for each in self.profile.diagnostics if each.origin is not Origin.RECORDING]
        own = [each.text for each in self.diagnostics]
        return struct_parts(
            msgspec.structs.replace(
                provenance,
                warnings=list(dict.fromkeys([*self.profile.warnings, *own])),
                diagnostics=merged([*known, *self.diagnostics]),
            )
        )
