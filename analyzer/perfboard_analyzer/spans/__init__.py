"""The program's own spans: how long they take, and why the slow ones were slow."""
