"""Which limit, if any, a run has reached."""

from terret.kernel.state import State


def time_exceeded(state: State) -> str | None:
    limit = state.contract.budget.seconds
    return _reached(f"{limit:g} seconds", "--max-time") if state.spent.seconds >= limit else None


def exceeded(state: State) -> str | None:
    """The limits that bar another request. A reply that was paid for is still carried out and judged."""
    budget, spent = state.contract.budget, state.spent
    if spent.steps >= budget.steps:
        return _reached(f"{budget.steps} steps", "--max-steps")
    if budget.tokens is not None and spent.input_tokens + spent.output_tokens >= budget.tokens:
        return _reached(f"{budget.tokens:,} tokens", "--max-tokens")
    if spent.cost_usd >= budget.cost_usd:
        return _reached(f"${budget.cost_usd:g}", "--max-cost")
    return None


def _reached(limit: str, flag: str) -> str:
    return f"The limit of {limit} was reached. Resume with a higher {flag} to go on."
