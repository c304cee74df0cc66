"""Write the JSON Schemas of each command's `--json` from the result Structs.

msgspec's own schema describes what it would accept, and this one must describe what is written.
So it is tightened by the rules that results/base.py states.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import msgspec

from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.annotation import AnnotationResult
from perfboard_analyzer.results.base import Percent, Stack, Time
from perfboard_analyzer.results.comparison import ComparisonResult

FOLDER = Path(__file__).resolve().parent.parent / "schemas"
RESULTS = {
    "analyze.schema.json": AnalysisResult,
    "annotate.schema.json": AnnotationResult,
    "compare.schema.json": ComparisonResult,
}

Schema = dict[str, Any]

_PLAIN: dict[type, Schema] = {
    Time: {"type": "number"},
    Percent: {"type": ["number", "null"]},
    Stack: {"type": "array", "items": {"type": "string"}},
}


def schema_text(result: type[msgspec.Struct]) -> str:
    schema = msgspec.json.schema(result, schema_hook=lambda kind: dict(_PLAIN[kind]))
    for struct in _structs_in(result, set()):
        definition = schema["$defs"][struct.__name__]
        _require_what_is_written(struct, definition)
        _add_time_keys(definition)
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2) + "\n"


def _structs_in(annotation: Any, seen: set[type]) -> Iterator[type[msgspec.Struct]]:
    inner = get_args(annotation)
    if not inner and isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        if annotation in seen:
            return
        seen.add(annotation)
        yield annotation
        inner = tuple(field.type for field in msgspec.structs.fields(annotation))
    for each in inner:
        yield from _structs_in(each, seen)


def _require_what_is_written(struct: type[msgspec.Struct], definition: Schema) -> None:
    properties = definition["properties"]
    if not struct.__struct_config__.omit_defaults:
        definition["required"] = list(properties)
        return
    for key, value in properties.items():
        if "default" in value and value["default"] is None:  # left out, so never null
            kinds = [kind for kind in value["anyOf"] if kind != {"type": "null"}]
            properties[key] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}


def _add_time_keys(definition: Schema) -> None:
    """Each weight has one of two keys, by its event's unit."""
    for key in [key for key in definition["properties"] if key.endswith("_weight")]:
        time_key = key.replace("_weight", "_us")
        definition["properties"][time_key] = _PLAIN[Time]
        definition["required"].remove(key)
        either = {"oneOf": [{"required": [time_key]}, {"required": [key]}]}
        definition.setdefault("allOf", []).append(either)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, result in RESULTS.items():
        (FOLDER / name).write_text(schema_text(result))
