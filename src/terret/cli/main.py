"""The entry point. Only the module of the command that was named is imported."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from terret.cli.arguments import parse
from terret.cli.screen import Screen
from terret.core.errors import MachineError, UsageError
from terret.core.status import EXIT_CODES, USAGE_EXIT_CODE, Status
from terret.observe.text import Line


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        command = getattr(import_module(f"terret.cli.commands.{arguments.module}"), arguments.command)
        return int(command(arguments) or 0)
    except UsageError as error:
        return _fail(str(error), USAGE_EXIT_CODE)
    except MachineError as error:
        return _fail(str(error), EXIT_CODES[Status.FAILED])
    except OSError as error:
        place = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
        advice = "Check the free disk space and the permissions."
        return _fail(f"{error.strerror or error}{place}. {advice}", EXIT_CODES[Status.FAILED])
    except KeyboardInterrupt:
        return EXIT_CODES[Status.CANCELLED]


def _fail(message: str, code: int) -> int:
    Screen(sys.stderr).show([Line(f"terret: {message}")])
    return code
