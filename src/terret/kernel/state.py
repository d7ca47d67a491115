"""Where a run stands. Only `fold` changes it."""

from typing import Any

from msgspec import Struct, field

from terret.core.contract import Contract
from terret.core.events import (
    Answered,
    CallJudged,
    CallStarted,
    ChangesCleared,
    CheckpointTaken,
    ModelFailed,
    Rebased,
    Resolution,
    Stopped,
)
from terret.core.messages import Message, ModelInfo, Profile, Reply, ToolSpec
from terret.core.sandbox import SandboxReport
from terret.core.setup import Setup
from terret.core.tools import ToolResult
from terret.core.verdict import Verdict


class CallState(Struct):
    judged: CallJudged | None = None
    answer: Answered | None = None
    approved_grants: tuple[str, ...] = ()
    started: CallStarted | None = None
    resolution: Resolution | None = None
    result: ToolResult | None = None


class Exchange(Struct):
    """A reply whose calls do not all have results yet."""

    reply: Reply
    calls: list[CallState]
    checkpoint: str | None = None  # the files before its first effect
    superseded: bool = False  # the user spoke, so calls that have not started never will


class OpenClaim(Struct):
    verdict: Verdict | None = None  # None until the gate has judged these files under this contract
    counted: bool = False
    voided: int = 0  # verdicts lost to a change of the files
    accepted: str | None = None  # the files that a person accepted
    refused: bool = False


class Context(Struct):
    """The current epoch: a frozen prefix, and a window that only grows."""

    model: str
    system: str
    tools: tuple[ToolSpec, ...]
    window: list[Message]
    estimate: int  # tokens, by size alone
    ratio: float  # the provider's last count, against that
    replies: int = 0


class Spent(Struct):
    steps: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    unpriced: bool = False  # some request had no known price
    seconds: float = 0.0
    attempts: int = 0


class Trouble(Struct):
    """How the provider has behaved since its last usable reply."""

    failure: ModelFailed | None = None
    failures: int = 0
    garbled: int = 0
    overflows: int = 0
    empty_replies: int = 0


class Repetition(Struct):
    recent: list[int] = []
    streak: int = 0  # exchanges in a row that brought nothing new
    warned: bool = False


class State(Struct, kw_only=True):
    run: str
    workspace: str
    started_in: str
    contract: Contract
    setup: Setup
    clock: float  # the time of the latest event
    sources: tuple[str, ...] = ()  # the runs that this one was forked from
    model: ModelInfo | None = None
    sandbox: SandboxReport | None = None
    models_used: list[str] = []
    fallbacks_used: int = 0
    model_answered: bool = False  # in this sitting
    window_cap: int | None = None  # learnt from an overflow
    sittings: int = 0
    sitting: bool = False  # one is open, so the clock runs

    context: Context | None = None
    unsent: list[str] = []  # notes and messages for the next request
    user_messages: list[str] = []
    user_waits: bool = False  # a message of the user's is among the unsent
    exchange: Exchange | None = None
    halt: ToolResult | None = None  # a result that asks to stop the run
    answer: str = ""
    assumptions: list[str] = []
    memos: dict[str, dict[str, Any]] = {}

    base: Rebased | None = None
    checkpoint: str | None = None
    parked: CheckpointTaken | None = None  # the files as the last clean stop left them
    follows_acceptance: bool = False  # the user has spoken since, and the base is not yet set for that
    dirty: bool = False  # an effect began after the last checkpoint
    cleared: list[ChangesCleared] = []

    claim: OpenClaim | None = None
    verdict: Verdict | None = None  # the latest, current or not
    approved_petitions: list[str] = []
    granted: list[str] = []  # allow rules approved for single calls
    approvals: list[str] = []  # in words, for the receipt

    spent: Spent = field(default_factory=Spent)
    trouble: Trouble = field(default_factory=Trouble)
    repetition: Repetition = field(default_factory=Repetition)
    cancelled: bool = False
    stop: Stopped | None = None

    @property
    def profile(self) -> Profile:
        return self.model.profile if self.model else Profile()
