"""Turns parsed flags and stdin into what the app takes."""

import sys
from argparse import Namespace

from terret.app.options import Options, parse_options
from terret.core.errors import UsageError

_MOST_BYTES = 4 << 20


def options_from(arguments: Namespace) -> Options:
    values = {name: value for name, value in vars(arguments).items() if name in Options.__struct_fields__}
    if roles := getattr(arguments, "role", None):
        if not all("=" in entry for entry in roles):
            raise UsageError("--role takes ROLE=MODEL, such as: --role summary=ollama/qwen3")
        values["roles"] = dict(entry.split("=", 1) for entry in roles)
    return parse_options(values)


def text_or_stdin(text: str) -> str:
    if text != "-":
        return text
    from terret.workspace.decoding import decode_text

    data = sys.stdin.buffer.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise UsageError(
            "The text on stdin is over the limit of 4 MiB. Put it in a file, and name that file."
        )
    return decode_text(data)
