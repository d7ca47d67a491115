"""A plan's steps, the evidence that finishing one leaves, and what a claim of done must square with."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from terret.core.memos import Slice


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    status: Literal["open", "done", "dropped"] = "open"
    artifact: str | None = None
    check: str | None = None


class Evidence(Struct, frozen=True, kw_only=True):
    order: int  # steps finished in one call share it
    files: str | None  # the checkpoint on which the check passed
    sha256: str | None  # the artifact's lock


class Entry(Struct, frozen=True):
    step: Step
    evidence: Evidence | None = None


PLAN = Slice("plan", list[Entry])
Digest = Callable[[str], str | None]


def outdated(entry: Entry, files: str, digest: Digest) -> str | None:
    """Why a finished step's evidence no longer holds."""
    step, evidence = entry.step, entry.evidence
    if evidence is None:
        return None
    if step.artifact and (now := digest(step.artifact)) != evidence.sha256:
        return f"its artifact {step.artifact} " + ("changed after it was locked" if now else "is missing")
    if evidence.files not in (None, files):
        return "its check ran on older code"
    return None


def out_of_order(entries: Sequence[Entry]) -> Iterator[str]:
    finished = [(entry.step.title, entry.evidence.order) for entry in entries if entry.evidence]
    for (first, first_order), (second, second_order) in pairwise(finished):
        if second_order < first_order:
            yield f'"{second}" was finished before "{first}". Set it to open, then finish it again.'


def problems(entries: Sequence[Entry], files: str, digest: Digest) -> list[str]:
    found = [
        f'"{e.step.title}" is still open. Finish it or drop it.' for e in entries if e.step.status == "open"
    ]
    for entry in entries:
        if why := outdated(entry, files, digest):
            found.append(f'"{entry.step.title}": {why}. Send the to-do list again to check it afresh.')
    return [*found, *out_of_order(entries)]


def render(entries: Sequence[Entry]) -> str:
    lines = []
    for entry in entries:
        step = entry.step
        details = [
            f"{name}: {value}"
            for name, value in (("artifact", step.artifact), ("check", step.check))
            if value
        ]
        lines.append(f"[{step.status}] {step.title}" + (f" ({'; '.join(details)})" if details else ""))
    return "\n".join(lines)
