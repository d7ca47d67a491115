"""Makes a contract from a goal and options, and starts the run."""

import asyncio
import time
from pathlib import Path

from msgspec.structs import replace

from terret import __version__
from terret.app.app import App
from terret.app.contracts import setup_with_options, with_options
from terret.app.model_pool import ModelPool
from terret.app.notify import notify
from terret.app.options import STANDING, Options, layered, without_secrets
from terret.app.settings import load_settings, with_checked_rules
from terret.app.sitting import Sitting, backend_for, drive, redactor_for, with_endpoints
from terret.core.contract import Contract
from terret.core.errors import UsageError
from terret.core.events import RunCreated
from terret.core.ports import Model
from terret.core.setup import Setup
from terret.engine.parts import Observer
from terret.engine.recorder import Recorder, redacted
from terret.gate.discovery import discover_checks
from terret.gate.preflight import preflight
from terret.kernel.fold import begin
from terret.kernel.result import Result


async def start_run(
    app: App,
    goal: str,
    flags: Options,
    observer: Observer,
    *,
    interrupt: asyncio.Event | None = None,
    own_model: Model | None = None,
) -> Result:
    if not goal.strip():
        raise UsageError('The goal is empty. Say what to do, as in: terret run "Fix the failing test"')
    _check_folder(app)
    flags = with_checked_rules(flags)
    settings = load_settings(app.home, app.folder, app.environ, flags)
    options, notices = layered(settings.options, flags), list(settings.notices)
    if address := flags.base_url or app.environ.get("TERRET_BASE_URL"):
        options = replace(options, base_url=address)
    redactor = redactor_for(app, app.folder, options)
    contract = with_options(Contract(goal=redacted(goal.strip(), redactor)), options, {}, app.folder)
    always = [rule for rule in settings.always_allowed if rule not in (flags.ask or ())]
    contract = replace(contract, grants=contract.grants.allowing(always))
    preflight(contract, app.folder, app.environ)

    if own_model:
        options = replace(options, model=own_model.info.name, base_url=None, fallback=None, roles=None)
    elif options.model is None:
        options = await _with_chosen_model(app, options, notices)
    standing = {name: getattr(settings.options, name) or () for name in STANDING}
    standing["allow"] = (*standing["allow"], *always)
    bare = Setup(model="", trusted=settings.trusted, standing=standing, ambient=ambient(settings.options))
    setup = setup_with_options(bare, options)
    models = ModelPool(setup, options, app.environ, own_model)
    sitting = Sitting(
        setup=setup,
        models=models,
        infos=models.open_all(),
        backend=backend_for(setup, contract),
        redactor=redactor,
        notices=tuple(notices),
    )

    run = app.journal.new_id()
    root = await _worktree(app, run) if options.worktree else app.folder
    acceptance = replace(contract.acceptance, discovered=discover_checks(root))
    created = RunCreated(
        at=time.time(),
        workspace=str(root),
        started_in=str(app.folder),
        contract=with_endpoints(replace(contract, acceptance=acceptance), sitting.infos),
        setup=setup,
        terret=__version__,
    )
    held = app.journal.create(run, [created])
    try:
        log = Recorder(held, begin(run, created), observer)
        observer.on_event(created, log.state)
        result = await drive(app, log, sitting, (), interrupt)
    finally:
        held.release()
    await notify(app, setup.notify, result, observer)
    return result


def ambient(settings: Options) -> dict[str, str]:
    named = {"model": settings.model, "base_url": without_secrets(settings.base_url or "")}
    return {name: value for name, value in named.items() if value}


def _check_folder(app: App) -> None:
    if app.folder == app.home.root:
        raise UsageError(
            f"{app.folder} is Terret's own folder. Change to your project, or set TERRET_HOME elsewhere."
        )
    try:
        str(app.folder).encode()
    except UnicodeError:
        raise UsageError("This folder's path is not valid UTF-8. Rename it, then run again.") from None


async def _with_chosen_model(app: App, options: Options, notices: list[str]) -> Options:
    from terret.models.discovery import choose_model

    if options.base_url:
        raise UsageError(
            "An address was given, but no model. Add --model compatible/NAME, or set TERRET_MODEL."
        )
    choice = await choose_model(providers=options.providers or {}, environ=app.environ)
    notices.append(f"No model was set, so {choice.name} was chosen: {choice.why}")
    return replace(options, model=choice.name, base_url=choice.base_url)


async def _worktree(app: App, run: str) -> Path:
    from terret.workspace.worktrees import add_worktree

    return await add_worktree(app.folder, app.home.worktree(run), f"terret/{run}")
