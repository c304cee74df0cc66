"""What each thread did over time: its waits, and its samples merged into nested slices."""

from perfboard_converters.timeline.slicing import Timeline, Track, sampled_timeline
from perfboard_converters.timeline.waiting import Wait, waits

__all__ = ["Timeline", "Track", "Wait", "sampled_timeline", "waits"]
