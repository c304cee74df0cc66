"""Chrome trace_event files."""
