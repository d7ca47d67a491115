"""The kinds of request, and what each one picks. A route holds no grant, so it cannot widen one."""

from enum import StrEnum

from msgspec import Struct

from terret.core.memos import Slice
from terret.kernel.state import State


class Intent(StrEnum):
    QUESTION = "question"
    NEW_WORK = "new_work"
    REVISION = "revision"
    SMALL_EDIT = "small_edit"
    STATUS = "status"
    RESEARCH = "research"


class Route(Struct, frozen=True):
    protocol: str  # the order of work that the model is asked to keep
    plans: bool = False  # whether the to-do list is offered up front


ROUTES = {
    Intent.QUESTION: Route("This is a question: look, change nothing, and answer with files and lines."),
    Intent.NEW_WORK: Route("Order of work: read, see a test fail where one can, change, test.", plans=True),
    Intent.REVISION: Route(
        "This revises earlier work: change what is asked, keep the rest, test.", plans=True
    ),
    Intent.SMALL_EDIT: Route("This is a small edit: make just that change, with no plan."),
    Intent.STATUS: Route("This asks how the work stands: answer from what has happened, and change nothing."),
    Intent.RESEARCH: Route(
        "This is research: gather sources first, quote them exactly, and keep findings apart from guesses.",
        plans=True,
    ),
}


class Routing(Struct, frozen=True):
    intent: Intent
    messages: int  # how many of the user's messages had arrived
    by_model: bool


ROUTING = Slice("intent", Routing)


def route_of(state: State) -> Route:
    routing = ROUTING.get(state.memos)
    return ROUTES[routing.intent if routing else Intent.NEW_WORK]
