"""Tool names and JSON Schemas, adapted to what providers accept.

A schema is only ever loosened or described anew: arguments keep their shape, and the tool checks them.
"""

import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from terret.core.messages import Request, ToolSpec
from terret.models.json_text import Json, encode

MAX_DEPTH = 32
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # what all four protocols take
_UNIONS = ("anyOf", "oneOf", "allOf")
_TABLES = ("properties", "$defs", "definitions")
_SHAPING = {"type", "description", "enum", "const", "required", "items", "anyOf", "allOf", "$ref", *_TABLES}
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class UnfitSchemaError(Exception):
    pass


def system_with_schema(request: Request) -> str:
    """Few servers enforce all of an answer's schema, and some show none of it to the model."""
    system = request.system if request.system.strip() else ""
    if not request.answer_schema:
        return system
    return f"{system}\n\nAnswer with JSON only, in this JSON Schema: {encode(request.answer_schema).decode()}"


def wire_name(name: str) -> str:
    if _NAME.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    stem = stem if _NAME.match(stem) else f"_{stem}"
    return f"{stem[:55]}_{zlib.crc32(name.encode(errors='replace')):08x}"


def fit_tools(
    tools: Sequence[ToolSpec], adapt: Callable[[Json], Json], limit: int | None
) -> tuple[list[ToolSpec], list[str]]:
    """The tools as they can be sent, and a notice about any that cannot."""
    fitted, notices = [], []
    for tool in tools:
        try:
            fitted.append(ToolSpec(wire_name(tool.name), tool.description, adapt(tool.parameters)))
        except UnfitSchemaError as error:
            notices.append(f"The tool {tool.name} is set aside: {error}.")
        except (TypeError, AttributeError):
            notices.append(f"The tool {tool.name} is set aside: its parameters are not a JSON Schema.")
    if limit and len(fitted) > limit:
        notices.append(f"This provider takes {limit} tools, so the last {len(fitted) - limit} are set aside.")
    return fitted[:limit], notices


def portable(schema: Json) -> Json:
    """A plain object at the root, and every array and object says what it may hold."""
    root = _resolved(schema, schema)
    properties, required = dict(root.get("properties") or {}), list(root.get("required") or ())
    for union in _UNIONS:
        branches = [_resolved(branch, schema) for branch in root.get(union, ())]
        for name in dict.fromkeys(name for branch in branches for name in branch.get("properties", {})):
            forms = [
                branch["properties"][name] for branch in branches if name in branch.get("properties", {})
            ]
            properties.setdefault(name, forms[0] if forms.count(forms[0]) == len(forms) else {"anyOf": forms})
        needs = [branch.get("required", ()) for branch in branches]
        required += [
            name for names in needs for name in names if union == "allOf" or all(name in n for n in needs)
        ]
    dropped = (*_UNIONS, "$schema", "not", "enum", "required")
    root = {key: value for key, value in root.items() if key not in dropped}
    root |= {"type": "object", "properties": properties}
    return _walk(root | ({"required": list(dict.fromkeys(required))} if required else {}), _with_contents)


def typed(schema: Json) -> Json:
    """A `type` on every property, inside the branches of a union and not beside it."""

    def visit(node: Json) -> Json:
        if "anyOf" in node and "type" in node:
            kind = node.pop("type")
            node["anyOf"] = [{"type": kind} | branch for branch in node["anyOf"]]
        for name, part in node.get("properties", {}).items():
            if isinstance(part, dict) and not part.keys() & {"type", "$ref", *_UNIONS}:
                sample = (part.get("enum") or [part.get("const", "")])[0]
                kind = "object" if "properties" in part else "array" if "items" in part else None
                node["properties"][name] = {"type": kind or _JSON_TYPES.get(type(sample), "string")} | part
        return node

    return _walk(schema, visit)


def closed(schema: Json) -> Json | None:
    """The subset that strict decoders take, or None if closing its objects would change its meaning."""

    def visit(node: Json) -> Json:
        is_object = node.get("type") == "object" or "properties" in node
        if is_object and (not node.get("properties") or node.get("additionalProperties")):
            raise UnfitSchemaError
        kept = {key: value for key, value in node.items() if key in _SHAPING}
        if not kept.keys() & {"type", "anyOf", "allOf", "$ref"}:
            raise UnfitSchemaError
        return kept | ({"additionalProperties": False} if is_object else {})

    try:
        return _walk(schema, visit)
    except UnfitSchemaError:
        return None


def _with_contents(node: Json) -> Json:
    # Gemini reads an object with no stated keys as one that allows none, and leaves it empty.
    if node.get("type") == "object" and not node.keys() & {
        "properties",
        "additionalProperties",
        "$ref",
        *_UNIONS,
    }:
        return node | {"additionalProperties": True}
    return {"items": {}} | node if node.get("type") == "array" and "items" not in node else node


def _resolved(node: Json, root: Json) -> Json:
    if "$ref" not in node:
        return node
    target = root
    for key in node["$ref"].split("/")[1:]:
        target = target.get(key, {})
    return {key: value for key, value in (target | node).items() if key != "$ref"}


def _walk(node: Json, visit: Callable[[Json], Json], depth: int = 0) -> Json:
    """Rebuild a schema from its leaves up. `visit` gets a copy of each node."""
    if depth > MAX_DEPTH:
        raise UnfitSchemaError(f"its schema is nested more than {MAX_DEPTH} deep")

    def inner(part: Any) -> Any:
        if isinstance(part, list):
            return [inner(item) for item in part]
        return _walk(part, visit, depth + 1) if isinstance(part, dict) else part

    node = dict(node)
    for key in node.keys() & _TABLES:
        node[key] = {name: inner(part) for name, part in node[key].items()}
    for key in node.keys() & {"items", "prefixItems", "additionalProperties", *_UNIONS}:
        node[key] = inner(node[key])
    return visit(node)
