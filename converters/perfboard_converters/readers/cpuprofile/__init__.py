"""V8 CPU profiles: .cpuprofile files, and the same data inside traces."""
