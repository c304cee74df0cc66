"""What each thread did over time: its own samples, and its waits."""

from perfboard_converters.timeline.waiting import Wait, waits

__all__ = ["Wait", "waits"]
