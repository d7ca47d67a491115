"""What a command plainly does, as far as its words tell. The sandbox holds whatever they do not."""

import re

from msgspec import Struct

from terret.policy.words import UNKNOWN


class Deeds(Struct, kw_only=True):
    read_only: bool = False
    folder: str = ""  # paths are relative to this, itself relative to where the command runs
    prints: list[str] = []
    searches: list[str] = []  # folders from all of whose files it may print
    uses: list[str] = []  # read, but not shown
    writes: list[str] = []
    makes: list[str] = []  # folders
    moves: list[str] = []  # gone from where they were, but not lost
    deletes: list[str] = []
    recursive: bool = False
    discards: str = ""  # the work that it throws away wholesale
    stages_all: bool = False  # git records every change in the workspace
    hosts: list[str] = []  # UNKNOWN for a host that the words do not give
    installer: str = ""
    publishes: bool = False
    remote_folder: str = ""  # a repository on this machine that it pushes to
    subcommand: tuple[str, ...] = ()  # the words that name the action, such as `git push`
    plain: tuple[str, ...] = ()  # the command without the options that precede its subcommand


def address_in(word: str) -> str | None:
    """The host, and any port, in a URL or in `user@host:path`."""
    url = re.match(r"(?:\w+\+)?([A-Za-z]\w*)://(?:[^/?#]*@)?([^/?#]*)", word)
    if url:
        address = url[2].lower()
        if url[1] == "file":
            return None
        port = {"ssh": ":22", "git": ":9418"}.get(url[1], "")
        address += "" if ":" in address else port
    elif remote := re.match(r"(?:[\w.-]+@)?([\w.-]+):", word):
        address = remote[1].lower() + ":22"
    else:
        return None
    if re.fullmatch(rf"(localhost|127\.0\.0\.1|0\.0\.0\.0):\d*{UNKNOWN}.*", address):
        return "localhost"
    valid = re.fullmatch(
        r"([\w-]+(\.[\w-]+)*\.?|\[[0-9a-f:]+\])(:[1-9]\d{0,3}|:[1-5]\d{4}|:6[0-5]\d{3})?", address
    )
    return address if valid else UNKNOWN
