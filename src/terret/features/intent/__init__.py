"""Routes each message of the user's: by rule, else by the router model where one is set up."""

from pathlib import Path

from terret.core.errors import ModelError
from terret.core.events import NoteAdded
from terret.core.messages import Request, UserMessage
from terret.core.setup import Role
from terret.engine.slots import Consult, Feature
from terret.features.intent.routes import ROUTES, ROUTING, Intent, Routing
from terret.features.intent.rules import intent_by_rule
from terret.kernel.state import State

_MOST_CHARACTERS = 4000


class IntentRouting(Feature):
    async def before_model(self, state: State, consult: Consult) -> NoteAdded | None:
        routed, messages = ROUTING.get(state.memos), len(state.user_messages)
        if routed and routed.messages == messages:
            return None
        text, follow_up = state.user_messages[-1][:_MOST_CHARACTERS], messages > 1
        intent, by_model = intent_by_rule(text, follow_up=follow_up), False
        if intent is None and Role.ROUTER in state.setup.roles:
            intent = await _ask_router(text, consult)
            by_model = intent is not None
        advice = f"[harness] {ROUTES[intent].protocol}" if intent and not state.profile.small else ""
        routing = Routing(intent or (Intent.REVISION if follow_up else Intent.NEW_WORK), messages, by_model)
        return NoteAdded(source="intent", text=advice, memos=(ROUTING.put(routing),))


async def _ask_router(text: str, consult: Consult) -> Intent | None:
    system = Path(__file__).with_name("router.md").read_text("utf-8")
    try:
        answer = await consult(Role.ROUTER, Request(system=system, messages=[UserMessage(text)]))
    except ModelError:
        return None  # routing is a help, never a need
    word = answer.strip(" \n\"'`.*").lower().replace(" ", "_")
    return next((intent for intent in Intent if intent == word), None)
