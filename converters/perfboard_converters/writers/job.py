"""What every writer is given."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from perfboard_converters.model import Profile, Samples
from perfboard_converters.options import Progress
from perfboard_converters.provenance import Provenance
from perfboard_converters.writers.json_text import struct_parts

DEFAULT_MAX_TRACE_BYTES = 250_000_000  # viewers fail at about twice this


@dataclass
class Job:
    profile: Profile
    samples: Samples  # of the event to write; there may be none
    max_trace_bytes: int = DEFAULT_MAX_TRACE_BYTES
    progress: Progress | None = None
    warnings: list[str] = field(default_factory=list)  # the writer's own, for the user

    def report(self, done: int, total: int) -> None:
        if self.progress:
            self.progress("Writing", done, total)

    def encode(self, provenance: Provenance) -> Iterator[bytes]:
        """The provenance as JSON in parts, with the warnings so far."""
        warnings = list(dict.fromkeys(map(str, [*self.profile.warnings, *self.warnings])))
        return struct_parts(msgspec.structs.replace(provenance, warnings=warnings))
