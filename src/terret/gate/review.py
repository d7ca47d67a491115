"""Puts a criterion to a fresh model that sees only the contract, the artifacts and the results."""

import json
import re
from pathlib import Path

import msgspec

from terret.core.ports import Reviewer
from terret.core.verdict import CheckResult

_MAX_CHARACTERS = 120_000
_SCHEMA = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "met": {"type": "boolean"}},
    "required": ["reason", "met"],
    "additionalProperties": False,
}


class Opinion(msgspec.Struct, frozen=True):
    met: bool
    reason: str = ""


def review_prompt(goal: str, criterion: str, results: list[CheckResult], shown: dict[str, str]) -> str:
    share = _MAX_CHARACTERS // max(1, len(shown))
    material = {
        "goal": goal,
        "criterion": criterion,
        "results": [
            {"check": r.name, "passed": r.passed, "tests": msgspec.to_builtins(r.counts)} for r in results
        ],
        "work": {
            name: text if len(text) <= share else f"{text[:share]}\n[{len(text) - share} characters left out]"
            for name, text in shown.items()
        },
    }
    instructions = Path(__file__).with_suffix(".md").read_text(encoding="utf-8")
    return instructions + json.dumps(material, ensure_ascii=False, indent=1)


async def ask(reviewer: Reviewer, prompt: str) -> Opinion | None:
    """None if the reviewer twice gives no readable opinion."""
    for _ in range(2):
        answer = re.sub(r"^```(?:json)?|```$", "", (await reviewer(prompt, _SCHEMA)).strip())
        try:
            return msgspec.json.decode(answer, type=Opinion)
        except (ValueError, RecursionError):
            continue
    return None
