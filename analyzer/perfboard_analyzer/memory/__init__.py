"""Memory in bytes: its peaks, its steady growth, and the stacks that touched the new pages."""
