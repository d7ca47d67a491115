"""What to do when the provider fails: wait, compact, fall back or stop."""

from terret.core.errors import Fault
from terret.core.events import EpochCause, ModelFailed
from terret.core.status import Status
from terret.kernel.actions import Action, AskModel, OpenEpoch, Stop, SwitchModel
from terret.kernel.state import State

_TRANSIENT = (Fault.RATE_LIMIT, Fault.OVERLOAD, Fault.NETWORK, Fault.GARBLED)
_FEW_TRIES = 3
_TRIES_WHEN_UNPROVEN = 6
_MOST_OVERFLOWS = 8  # each about halves the context, which may be a hundred times too large
_LONGEST_PAUSE = 60.0


def next_after_trouble(state: State) -> Action | None:
    trouble = state.trouble
    if trouble.empty_replies > _FEW_TRIES:
        return _give_way(state, f"The model sent {trouble.empty_replies} empty replies in a row.")
    failure = trouble.failure
    if failure is None:
        return None
    if failure.fault is Fault.OVERFLOW and trouble.overflows <= _MOST_OVERFLOWS:
        return OpenEpoch(EpochCause.OVERFLOW)
    # A garbled reply gets its few tries even when it follows an outage.
    failures = trouble.garbled if failure.fault is Fault.GARBLED else trouble.failures
    pause = retry_pause(failure, failures, proven=state.model_answered)
    if pause is None:
        return _give_way(state, failure.message)
    if _fallback(state) and (trouble.failures >= _FEW_TRIES or pause > _LONGEST_PAUSE):
        return _give_way(state, failure.message)
    budget = state.contract.budget
    if state.spent.seconds + pause >= budget.seconds:
        return _give_way(state, f"{failure.message} Another try would not fit in the time budget.")
    if state.spent.steps + trouble.failures >= budget.steps:
        return _give_way(state, f"{failure.message} Another try would be more requests than --max-steps.")
    return AskModel(pause)


def retry_pause(failure: ModelFailed, failures: int, *, proven: bool) -> float | None:
    """Seconds until the next try, or None where none can succeed.

    An endpoint that has answered is waited for. One that never has is more likely misconfigured than down.
    """
    if failure.fault not in _TRANSIENT:
        return None
    if failure.fault is Fault.GARBLED or (failure.fault is Fault.NETWORK and not proven):
        if failures >= _FEW_TRIES:
            return None
    elif not proven and failure.retry_after is None and failures >= _TRIES_WHEN_UNPROVEN:
        return None
    backoff = min(_LONGEST_PAUSE, 0.25 * 2.0 ** min(failures, 10))
    return max(backoff, failure.retry_after or 0.0)


def _fallback(state: State) -> str | None:
    return next(iter(state.setup.fallbacks[state.fallbacks_used :]), None)


def _give_way(state: State, reason: str) -> Action:
    name = _fallback(state)
    return SwitchModel(name) if name else Stop(Status.FAILED, reason)
