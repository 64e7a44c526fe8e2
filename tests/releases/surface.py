"""Asks a release what it offers: options, event fields, Python names, entry points and themes."""

import json
import re

_OPTION = re.compile(r"^  (-[-\w]+(?:, -[-\w]+)*)(?: (\S+))?", re.MULTILINE)
_PYTHON_NAMES = """
import importlib, inspect, json, sys

def parameters(name):
    module, _, attribute = name.rpartition(".")
    signature = inspect.signature(getattr(importlib.import_module(module), attribute))
    return [str(parameter.replace(annotation=parameter.empty)) for parameter in signature.parameters.values()]

print(json.dumps({name: parameters(name) for name in sys.argv[1:]}))
"""
_ENTRY_POINTS = """
import importlib.metadata, json

points = importlib.metadata.distribution("jobtop").entry_points
print(json.dumps({group: [p.name for p in points.select(group=group) if p.load()] for group in sorted(points.groups)}))
"""


def options(release, command):
    """Return each flag in a command's help: false if it takes no value, else its choices, else true."""
    found = {}
    for flags, value in _OPTION.findall(release.run(*command.split()[1:], "--help").stdout):
        choices = value.strip("[]").split("|") if re.fullmatch(r"\[[\w|]+\]", value) else None
        found |= dict.fromkeys(flags.split(", "), choices or bool(value))
    return found


def event_fields(release):
    """Return each field in the JSON Schema, as `type.field`, with the types and words that it allows."""
    fields = {}
    for definition in json.loads(release.run("schema").stdout)["$defs"].values():
        [event_type] = definition["properties"].pop("type")["enum"]
        for name, schema in definition["properties"].items():
            may_be_absent = [] if name in definition["required"] else ["absent"]
            fields[f"{event_type}.{name}"] = sorted({*_allowed(schema), *may_be_absent})
    return fields


def _allowed(schema):
    yield from (f"'{word}'" for word in schema.get("enum", ()))
    types = schema.get("type", [])
    yield from [types] if isinstance(types, str) else types
    for part in schema.get("anyOf", ()):
        yield from _allowed(part)
    if schema.get("items"):
        yield from (f"array of {item}" for item in _allowed(schema["items"]))


def signatures(release, names):
    return json.loads(release.python("-c", _PYTHON_NAMES, *names))


def entry_points(release):
    """Return the names in each group. Each is loaded, to see that it leads somewhere."""
    return json.loads(release.python("-c", _ENTRY_POINTS))


def themes(release):
    return release.run("themes").stdout.split()


def settings(release, *arguments, **run_options):
    """Return the lines of `jobtop config`, as each setting's value and origin."""
    _heading, *lines = release.run("config", *arguments, **run_options).stdout.splitlines()
    return {name: rest for name, *rest in (re.split("  +", line) for line in lines)}
