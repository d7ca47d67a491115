"""Rare tools stay out of the prompt until they are searched for.

A tool that is found arrives as a result and is called through `tool_call`, so the prefix never changes.
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from terret.core.errors import ToolError
from terret.core.signatures import parse_arguments
from terret.core.tools import CallContext, Effect, Tool, ToolResult, tool
from terret.engine.slots import Feature
from terret.kernel.state import State

_MOST_FOUND = 5
_WORD = re.compile(r"[a-z0-9]{2,}|[\u3400-\u9fff]+")
_COMMON = frozenset(
    ["the", "to", "of", "for", "and", "or", "in", "on", "it", "is", "that", "as", "an", "tool"]
)


def _terms(text: str) -> set[str]:
    """English words without a plural s, and every pair of Chinese characters."""
    terms: set[str] = set()
    for word in _WORD.findall(text.lower()):
        if word.isascii():
            terms.add(word.removesuffix("s") if len(word) > 3 else word)
        else:
            terms.update(word[start : start + 2] for start in range(max(1, len(word) - 1)))
    return terms - _COMMON


def search(tools: Sequence[Tool], query: str) -> list[Tool]:
    wanted = _terms(query)

    def score(candidate: Tool) -> int:
        named = wanted & _terms(f"{candidate.name} {candidate.keywords}")
        return 3 * len(named) + len(wanted & _terms(candidate.spec.description))

    return sorted(filter(score, tools), key=score, reverse=True)[:_MOST_FOUND]


@tool(Effect.READ)
async def tool_call(context: CallContext, name: str, arguments: dict[str, Any] | None = None) -> ToolResult:
    """Call a tool that tool_search found."""
    # A well-formed call is redirected before it gets here.
    raise ToolError("it cannot call itself.", "Give the name of a tool that tool_search found.")


class Deferral(Feature):
    def __init__(self, features: Sequence[Feature]) -> None:
        deferrable = [each for feature in features for each in feature.tools if each.keywords]

        @tool(Effect.READ)
        async def tool_search(context: CallContext, query: str) -> ToolResult:
            """Find more tools, such as a to-do list or asking for a grant, by English or Chinese keywords."""
            found = search(deferrable, query)
            if not found:
                names = ", ".join(each.name for each in deferrable[:40])
                return ToolResult(f"No tool fits. Search for one of: {names}.", summary="none")
            specs = "\n".join(msgspec.json.encode(each.spec).decode() for each in found)
            return ToolResult(
                f"Call these with tool_call:\n{specs}", summary=", ".join(t.name for t in found)
            )

        self.tools = (tool_search, tool_call)

    def offered(self, state: State) -> Sequence[Tool]:
        return () if state.profile.small else self.tools

    def redirect(self, name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        if name.lower() != tool_call.name:
            return name, arguments
        if isinstance(inner := arguments.get("arguments"), str):
            arguments = arguments | {"arguments": parse_arguments(inner)}
        checked = tool_call.signature.validate(arguments)
        return checked["name"], checked["arguments"] or {}
