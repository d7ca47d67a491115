"""A run's whole trail: each request, the decision on it, the rule that decided, and the outcome."""

import time
from collections.abc import Iterable, Iterator

from terret.core.events import Event, ModelReplied
from terret.kernel.fold import replay_steps
from terret.observe.narration import Narrator
from terret.observe.text import Line, indented


def audit_lines(run: str, events: Iterable[Event]) -> Iterator[Line]:
    narrator = Narrator(audit=True)
    for event, state in replay_steps(run, events):
        lines = narrator.lines(event, state)
        if isinstance(event, ModelReplied):
            lines += indented(event.reply.text, "  │ ", most=12)
        for index, line in enumerate(lines):
            margin = time.strftime("%H:%M:%S", time.localtime(event.at)) if index == 0 else " " * 8
            yield Line(f"{margin} {line.text}".rstrip(), line.tone)
