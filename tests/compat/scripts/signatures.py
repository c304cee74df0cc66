"""Print the parameters of each public name, and of the `Client` methods that are named."""

import inspect
import json
import sys

import perfboard


def parameters(function):
    described = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = parameter.default
        is_plain = default is None or isinstance(default, int | float | str | tuple)
        described[parameter.name] = {
            "position": None if parameter.kind == parameter.KEYWORD_ONLY else position,
            "by_name": parameter.kind != parameter.POSITIONAL_ONLY,
            "required": default is parameter.empty,
            "default": repr(default) if is_plain else None,
        }
    return described


def describe(name):
    value = getattr(perfboard, name)
    if isinstance(value, type) and issubclass(value, Exception):
        bases = [base.__name__ for base in value.__mro__]
        return {"bases": {base: True for base in bases if base in perfboard.__all__}}
    # Only `load` makes a profile.
    return {} if name == "Profile" else {"parameters": parameters(value)}


names = {name: describe(name) for name in perfboard.__all__}
for method in sys.argv[1:]:
    if hasattr(perfboard.Client, method):
        names[f"Client.{method}"] = {"parameters": parameters(getattr(perfboard.Client, method))}
print(json.dumps(names))
