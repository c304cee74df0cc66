"""`perfboard fleet`: many boards' metrics, snapshots and profiles, from one process on a server."""
