"""The public Python API. docs/api.md and docs/client.md describe it; the rest is private."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perfboard.api import Profile, Selection, analyze, compare, convert, load
    from perfboard.client import Client
    from perfboard.errors import BoardError
    from perfboard_core.errors import InputError, PerfboardError

__all__ = [
    "BoardError",
    "Client",
    "InputError",
    "PerfboardError",
    "Profile",
    "Selection",
    "analyze",
    "compare",
    "convert",
    "load",
]

_HOMES = {
    "Client": "perfboard.client",
    "BoardError": "perfboard.errors",
    "InputError": "perfboard_core.errors",
    "PerfboardError": "perfboard_core.errors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that each command loads only what it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'perfboard' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES.get(name, "perfboard.api")), name)
