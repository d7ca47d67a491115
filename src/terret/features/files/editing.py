"""The tools that change files. They only plan; the engine writes."""

import asyncio

from terret.core.access import Footprint
from terret.core.errors import ToolError
from terret.core.tools import CallContext, Effect, PlannedWrite, tool


@tool(Effect.WRITE, lambda path, **_: Footprint(writes=(path,)))
async def write(context: CallContext, path: str, content: str) -> PlannedWrite:
    """Create a file, or replace all its content."""
    from terret.features.files.drafts import Draft, plan

    def work() -> PlannedWrite:
        draft = Draft(context, path)
        draft.overwrite(content)
        return plan([draft])

    return await asyncio.to_thread(work)


# It counts as a read too, since a failed edit shows the nearest lines.
@tool(Effect.WRITE, lambda path, **_: Footprint(reads=(path,), writes=(path,)))
async def edit(
    context: CallContext, path: str, old_string: str, new_string: str, replace_all: bool = False
) -> PlannedWrite:
    """Replace old_string, quoted exactly and without line numbers. It must be unique unless replace_all."""
    from terret.features.files.drafts import Draft, plan
    from terret.features.files.replacing import replace_text

    def work() -> PlannedWrite:
        draft = Draft(context, path)
        note = replace_text(draft, old_string, new_string, replace_all)
        return plan([draft], note)

    return await asyncio.to_thread(work)


def _patch_footprint(patch: str) -> Footprint:
    from terret.features.files.patch_format import Action, parse_patch

    try:
        sections = parse_patch(patch)
    except ToolError:
        return Footprint()  # the call fails in the same way, before it touches anything
    return Footprint(
        reads=tuple(each.path for each in sections if each.action is Action.UPDATE),
        writes=tuple(each.destination or each.path for each in sections if each.action is not Action.DELETE),
        deletes=tuple(each.path for each in sections if each.action is Action.DELETE or each.destination),
    )


@tool(Effect.WRITE, _patch_footprint)
async def apply_patch(context: CallContext, patch: str) -> PlannedWrite:
    """Change files. Between the lines `*** Begin Patch` and `*** End Patch`, put for each file
    `*** Add File: PATH` and +lines, `*** Delete File: PATH`, or `*** Update File: PATH`, optionally
    `*** Move to: PATH`, and hunks: `@@`, then lines that start with a space, - or +."""
    from terret.features.files.patching import plan_patch

    return await asyncio.to_thread(plan_patch, context, patch)
