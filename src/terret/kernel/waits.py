"""What a run is waiting for. Waiting is read from the state, so it survives a restart."""

from terret.core.access import Ruling
from terret.core.status import Status
from terret.core.verdict import Finding
from terret.kernel.state import State


def awaited_call(state: State) -> int | None:
    """The call that needs a person's yes."""
    for index, call in enumerate(state.exchange.calls if state.exchange else ()):
        if call.result is None:
            asks = call.judged is not None and call.judged.decision.ruling is Ruling.ASK
            return index if asks and call.answer is None else None
    return None


def awaits_answer(state: State) -> bool:
    """Whether the model has put a question to the user."""
    return state.halt is not None and state.halt.stop is Status.WAITING


def awaits_acceptance(state: State) -> bool:
    verdict = state.claim.verdict if state.claim else None
    return verdict is not None and verdict.finding in (Finding.UNVERIFIED, Finding.NEEDS_APPROVAL)


def unknown_calls(state: State) -> list[int]:
    """Calls with an intent and no outcome. Between two actions, only a crash leaves one."""
    calls = state.exchange.calls if state.exchange else []
    return [index for index, call in enumerate(calls) if call.started and call.result is None]
