import ast
from pathlib import Path

import pytest

import terret.kernel
from terret.core import events as e
from terret.core.access import Decision, Ruling
from terret.core.contract import Budget, Contract
from terret.core.errors import Fault
from terret.core.messages import ModelInfo, Reply, ToolCall
from terret.core.sandbox import SandboxReport
from terret.core.setup import Setup
from terret.core.status import Status
from terret.core.tools import Effect, ToolResult
from terret.core.verdict import Finding, Verdict
from terret.kernel import actions
from terret.kernel.decide import decide
from terret.kernel.fold import replay

SETUP = Setup(model="compatible/x")
REPORT = SandboxReport(
    backend="any",
    confines_writes=True,
    guards_paths=True,
    hides_secrets=True,
    blocks_network=True,
    binds_views=True,
)
MODEL = ModelInfo(name="compatible/x", endpoint="", remote=False, context_window=100_000)
REQUESTED = e.ModelRequested(contract_version=1)
CALLED = e.ModelReplied(reply=Reply(calls=(ToolCall("1", "any", "{}"),)))
CLAIMED = e.ModelReplied(reply=Reply(text="Done."))


def opened(at=0.0):
    return e.SessionOpened(at=at, setup=SETUP, model=MODEL, sandbox=REPORT)


def state_after(*events):
    contract = Contract(goal="Work", budget=Budget(attempts=2))
    created = e.RunCreated(workspace="/w", started_in="/w", contract=contract, setup=SETUP, terret="0")
    epoch = e.EpochOpened(cause=e.EpochCause.START, model=MODEL.name, system="Rules", tools=())
    return replay("run", [created, opened(), epoch, REQUESTED, *events])


def judged(ruling=Ruling.ALLOW, grants=()):
    return e.CallJudged(call=0, decision=Decision(ruling=ruling, rule="r", grants=grants), contract_version=1)


def verdict(finding, files="files", version=1):
    fields = {"reason": "Why", "goal_met": None, "constraints_kept": None}
    return e.VerdictReached(verdict=Verdict(finding=finding, files=files, contract_version=version, **fields))


@pytest.mark.parametrize(
    ("ending", "recovery"),
    [
        ([], actions.AskModel()),
        ([CALLED, judged()], actions.JudgeCall(0)),
        (
            [CALLED, judged(), e.CallStarted(call=0, effect=Effect.READ)],
            actions.Record(e.CallWithdrawn(call=0)),
        ),
        (
            [CALLED, judged(), e.CallStarted(call=0, effect=Effect.IDEMPOTENT)],
            actions.Record(e.CallWithdrawn(call=0)),
        ),
        ([CALLED, judged(), e.CallStarted(call=0, effect=Effect.WRITE)], actions.SettleWrite(0)),
        ([CLAIMED, e.GateStarted()], actions.RunGate()),
    ],
)
def test_recovery_follows_from_how_the_journal_ends(ending, recovery):
    assert decide(state_after(*ending, opened())) == recovery


def test_an_intent_is_no_licence_to_retry_even_after_a_new_message():
    started = [CALLED, judged(), e.CallStarted(call=0, effect=Effect.ONCE)]
    assert decide(state_after(*started, e.UserSaid(text="Go on"), opened())).status is Status.UNKNOWN


def test_an_approval_lapses_if_the_call_comes_to_need_more():
    asked = [CALLED, judged(Ruling.ASK, ("write(/a)",)), e.Answered(approved=True), opened()]
    assert decide(state_after(*asked, judged(Ruling.ASK, ("write(/a)",)))) == actions.RunCalls((0,))
    assert decide(state_after(*asked, judged(Ruling.ASK, ("write(/b)",)))).status is Status.WAITING


def test_a_verdict_is_void_once_the_files_or_the_contract_change():
    assert decide(state_after(CLAIMED, verdict(Finding.MET))).status is Status.ACCEPTED
    changed = e.CheckpointTaken(checkpoint="other", moment=e.Moment.STOP)
    amended = e.ContractAmended(contract=Contract(version=2, goal="Work"))
    for events in (
        [verdict(Finding.MET), changed],
        [verdict(Finding.MET), amended],
        [amended, verdict(Finding.MET)],
    ):
        assert decide(state_after(CLAIMED, *events)) == actions.RunGate()
    assert decide(state_after(CLAIMED, *[verdict(Finding.MET), changed] * 3)).status is Status.FAILED


def test_a_claim_costs_one_attempt_however_often_it_is_judged_and_none_if_it_cannot_be():
    assert (
        state_after(CLAIMED, verdict(Finding.NOT_MET), opened(), verdict(Finding.NOT_MET)).spent.attempts == 1
    )
    state = state_after(CLAIMED, verdict(Finding.CANNOT_CHECK))
    assert (state.spent.attempts, decide(state).status) == (0, Status.FAILED)


def test_time_spent_waiting_or_dead_is_not_the_runs():
    stopped = e.Stopped(at=10, status=Status.WAITING, reason="")
    assert (
        state_after(
            stopped, e.UserSaid(at=900, text="Yes"), opened(1000), e.GateStarted(at=1005)
        ).spent.seconds
        == 15
    )
    crashed = [e.GateStarted(at=10), e.SittingLost(at=900), e.UserSaid(at=901, text="Go on"), opened(1000)]
    assert state_after(*crashed).spent.seconds == 10


@pytest.mark.parametrize(
    ("fault", "tries_at_first", "tries_once_proven"),
    [
        (Fault.KEY, 1, 1),
        (Fault.NO_CREDIT, 1, 1),
        (Fault.FILTER, 1, 1),
        (Fault.GARBLED, 3, 3),
        (Fault.NETWORK, 3, 40),
        (Fault.OVERLOAD, 6, 40),
    ],
)
def test_only_what_can_succeed_is_retried(fault, tries_at_first, tries_once_proven):
    def tries(*before):
        failure = e.ModelFailed(fault=fault, message="No.")
        stops = (
            n for n in range(1, 40) if isinstance(decide(state_after(*before, *[failure] * n)), actions.Stop)
        )
        return next(stops, 40)

    assert (tries(), tries(e.ModelReplied(reply=Reply()))) == (tries_at_first, tries_once_proven)


def test_the_kernel_imports_nothing_that_reads_a_clock_file_or_socket():
    imported = set()
    for path in Path(terret.kernel.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add((getattr(node, "module", None) or node.names[0].name).split(".")[0])
    assert imported <= {"terret", "collections", "typing", "msgspec", "re", "zlib"}


def exchange(text):
    return [REQUESTED, CALLED, judged(), e.CallFinished(call=0, result=ToolResult(text))]


def test_starting_the_same_job_again_and_again_is_a_stall():
    events = [event for number in range(7) for event in exchange(f"[Job {number} runs in the background.]")]
    assert decide(state_after(*events)).status is Status.STALLED


def test_a_loop_through_the_gate_is_left_to_the_attempts():
    attempt = [
        *exchange("same"),
        *exchange("same"),
        REQUESTED,
        CLAIMED,
        verdict(Finding.NOT_MET),
        e.SentBack(),
    ]
    assert decide(state_after(*attempt * 4)) == actions.AskModel()


def test_an_outage_makes_no_more_requests_than_there_are_steps():
    failure, answered = e.ModelFailed(fault=Fault.OVERLOAD, message="Down."), e.ModelReplied(reply=Reply())
    tight = e.ContractAmended(contract=Contract(version=2, goal="Work", budget=Budget(steps=4)))
    assert isinstance(decide(state_after(tight, answered, failure, failure)), actions.AskModel)
    assert decide(state_after(tight, answered, failure, failure, failure)).status is Status.FAILED
