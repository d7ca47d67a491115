"""How a rule's subject matches a path, a command or a host."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from terret.policy.rules import LOOPBACK, Rule, Verb, is_loopback

_FOLDS_CASE = sys.platform == "darwin"


def within(path: str, folder: str) -> bool:
    if _FOLDS_CASE:
        path, folder = path.lower(), folder.lower()
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def escape_path(path: str) -> str:
    return re.sub(r"[*?\[]| $", r"[\g<0>]", path)


class Glob:
    """A gitignore-like pattern over absolute paths. What matches a folder matches all below it."""

    def __init__(self, rule: Rule, root: str, *, follow_links: bool) -> None:
        self.rule = rule
        subject = rule.subject or "/**"
        if "/" not in subject.rstrip("/") and subject not in (".", "./", "..", "../", "~", "~/", "/"):
            subject = "**/" + subject
        subject = os.path.expanduser(subject)
        parts = [part for part in subject.split("/") if part]
        self.is_folder = subject.endswith(("/", "/**"))
        while parts and parts[-1] == "**":
            parts.pop()
        base = "/" if subject.startswith("/") else root
        while parts and not is_glob(re.sub(r"\[[*?\[ ]\]", "", parts[0])):
            base = os.path.join(base, re.sub(r"\[(.)\]", r"\1", parts.pop(0)))
        base = os.path.normpath(base)
        # The agent can plant a link inside the workspace, and that must not move an allow rule.
        self.base = os.path.realpath(base) if follow_links or not within(base, root) else base
        self.rest = tuple(part.lower() if _FOLDS_CASE else part for part in parts)

    def matches(self, path: str) -> bool:
        if not within(path, self.base):
            return False
        return not self.rest or len(self.rest) in self._states(path)

    def may_match_below(self, folder: str) -> bool:
        return within(self.base, folder) or (within(folder, self.base) and bool(self._states(folder)))

    def may_end_in(self, name: str) -> bool:
        """A quick test for the entries of a folder that does not itself match."""
        return not self.rest or fnmatchcase(name.lower() if _FOLDS_CASE else name, self.rest[-1])

    def is_exactly(self, path: str) -> bool:
        if self.rest[:1] == ("**",) and len(self.rest) == 2:
            return path == os.path.join(self.base, self.rest[1])
        return not self.rest and not self.is_folder and path == self.base

    def _states(self, path: str) -> set[int]:
        """How many of the pattern's parts the path can have used up. Linear, whatever the pattern."""
        rest, states = self.rest, {0}
        for name in (path.lower() if _FOLDS_CASE else path)[len(self.base) :].split("/"):
            if not name or len(rest) in states:
                continue
            reached = set()
            for at in states:
                while rest[at] == "**":
                    reached.add(at)
                    at += 1
                if name == rest[at] or fnmatchcase(name, rest[at]):
                    reached.add(at + 1)
            states = reached
        return states


def literal_command(text: str) -> Rule:
    """The rule for just this text."""
    return Rule(Verb.BASH, text.strip().replace("*", "[*]"))


@lru_cache(maxsize=1024)
def pattern_words(pattern: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(pattern or "*"))
    except ValueError:
        return tuple(pattern.split())


def command_matches(pattern: str, argv: Sequence[str]) -> bool:
    return _words_match(pattern_words(pattern), argv)


def command_resembles(pattern: str, argv: Sequence[str]) -> bool:
    """For deny and ask rules: `rm -rf *` also catches `rm -fr x` and `rm x -f -r`."""
    words = pattern_words(pattern)
    if _words_match(words, argv):
        return True
    wanted = _options(words)
    if not wanted or words[-1] != "*" or not wanted <= _options(argv):
        return False
    return _words_match(*([word for word in each if not word.startswith("-")] for each in (words, argv)))


def _options(words: Sequence[str]) -> set[str]:
    long = {word.partition("=")[0] for word in words if word.startswith("--")}
    return long | {letter for word in words if re.match(r"-\w", word) for letter in word[1:]}


def _words_match(words: Sequence[str], argv: Sequence[str]) -> bool:
    # Only * is special, and [*] is a star itself.
    pattern = re.sub(r"\?|\[(?!\*\])", r"[\g<0>]", " ".join(words))
    text = " ".join(argv)
    return fnmatchcase(text, pattern) or (pattern.endswith(" *") and fnmatchcase(text, pattern[:-2]))


def split_address(address: str) -> tuple[str, str]:
    """Host and port, the port empty where there is none."""
    host, colon, port = address.lower().rpartition(":")
    if not colon or not port.isdigit():
        host, port = address.lower(), ""
    host = host.rstrip(".")
    return LOOPBACK if is_loopback(host) else host, port


def host_matches(pattern: str, address: str) -> bool:
    wanted, wanted_port = split_address(pattern or "*")
    host, port = split_address(address)
    if wanted_port and wanted_port not in ((port,) if port else ("80", "443")):
        return False
    return host == wanted or (host != LOOPBACK and wanted.startswith("*") and host.endswith(wanted[1:]))
