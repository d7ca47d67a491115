"""The file tools as a feature, with a syntax check after each write."""

from collections.abc import Sequence

from terret.core.changes import FileWrite
from terret.core.tools import CallContext, Tool
from terret.engine.slots import Feature
from terret.features.files import ALL_TOOLS, tools_for
from terret.kernel.state import State


class Files(Feature):
    tools = ALL_TOOLS

    def offered(self, state: State) -> Sequence[Tool]:
        return tools_for(state.profile)

    async def after_tool(self, context: CallContext, writes: Sequence[FileWrite]) -> str | None:
        from terret.features.files.syntax import check_syntax

        return await check_syntax(context, writes)
