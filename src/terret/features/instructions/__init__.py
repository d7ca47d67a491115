"""What the model is told, in layers: role and safety, the project's rules, then the task's terms."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from terret.core.events import NoteAdded
from terret.core.memos import Slice
from terret.core.ports import Policy
from terret.engine.slots import Consult, Feature
from terret.features.instructions.briefing import describe_contract, describe_surroundings
from terret.features.instructions.rules import project_rules
from terret.kernel.state import State


class _Told(Struct, frozen=True):
    sitting: int
    terms: str


_TOLD = Slice("instructions.told", _Told)
_RULES = Slice("instructions.rules", str)


class Instructions(Feature):
    def __init__(self, policy: Policy, environ: Mapping[str, str]) -> None:
        self._policy = policy
        self._environ = environ

    def instructions(self, state: State) -> str:
        role = Path(__file__).with_name("small.md" if state.profile.small else "system.md")
        return "\n\n".join(filter(None, [role.read_text("utf-8").strip(), self._rules(state)]))

    async def before_model(self, state: State, consult: Consult) -> NoteAdded | None:
        told, now = _TOLD.get(state.memos), _Told(state.sittings, describe_contract(state.contract))
        if told == now or _takes_no_notes(state):
            return None
        parts, memos = [], [_TOLD.put(now)]
        if told is None or told.sitting != now.sitting:
            parts.append(describe_surroundings(Path(state.workspace), self._environ))
            if told:
                parts.append("The run was stopped and resumed, so background jobs have ended.")
            rules = self._rules(state)
            if told and rules != _RULES.get(state.memos):
                parts.append(f"The project's rules have changed.\n{rules or 'There are none now.'}")
            memos.append(_RULES.put(rules))
        if told is None or told.terms != now.terms:
            parts.append(now.terms if told is None else f"The user changed the terms.\n{now.terms}")
        return NoteAdded(source="instructions", text="[harness] " + "\n".join(parts), memos=tuple(memos))

    def keep(self, state: State) -> str:
        if _takes_no_notes(state):
            return ""
        surroundings = describe_surroundings(Path(state.workspace), self._environ)
        return f"{surroundings}\n{describe_contract(state.contract)}"

    def _rules(self, state: State) -> str:
        return project_rules(
            Path(state.workspace), lambda path: self._policy.may_show(path, state.contract.grants)
        )


def _takes_no_notes(state: State) -> bool:
    """A model that is small enough to run inside this process takes such a note for the task itself."""
    return state.model is not None and state.profile.small and not state.model.endpoint
