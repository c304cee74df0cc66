"""Checking JSON output against the committed schemas."""

import json
from functools import cache

from jsonschema import Draft202012Validator

from tests.support import REPOSITORY


@cache
def validator(command):
    """The published schema allows keys that a later version adds. This one refuses them."""
    schema = json.loads((REPOSITORY / "schemas" / f"{command}.schema.json").read_text())
    for definition in schema["$defs"].values():
        if "properties" in definition:
            definition["additionalProperties"] = False
    return Draft202012Validator(schema)


def validated(command, output):
    validator(command).validate(output)
    return output
