"""The edge at which requests become specs, and runs become reports.

Modes, `JsonType` and the keys of RunAdvancedSettings are known here and nowhere else in the daemon.
"""
