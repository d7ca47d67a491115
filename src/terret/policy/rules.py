"""The text of a rule: `verb(subject)`, or a tool's name."""

import re
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct

from terret.core.errors import UsageError

MAX_SUBJECT = 1000  # a bash rule may be longer: it can quote a whole script
INSTALLERS = ("pip", "uv", "npm", "cargo")
LOOPBACK = "127.0.0.1"


class Verb(StrEnum):
    BASH = "bash"
    READ = "read"
    WRITE = "write"
    CREATE = "create"
    SEND = "send"
    NET = "net"
    SOCKET = "socket"
    ENV = "env"
    INSTALL = "install"
    TOOL = "tool"


PATH_VERBS = (Verb.READ, Verb.WRITE, Verb.CREATE, Verb.SEND)
_VERBS = {verb.value: verb for verb in Verb if verb is not Verb.TOOL}
_EXAMPLES = {
    Verb.BASH: "git push *",
    Verb.NET: "example.com",
    Verb.SOCKET: "/run/postgresql/.s.PGSQL.5432",
    Verb.ENV: "DATABASE_URL",
    Verb.INSTALL: "pip",
}


class Rule(Struct, frozen=True):
    verb: Verb
    subject: str = ""  # empty means everything

    def __str__(self) -> str:
        if self.verb is Verb.TOOL:
            return self.subject
        return f"{self.verb}({self.subject})" if self.subject else str(self.verb)


def check_rule(text: str) -> str:
    """The rule's canonical form. UsageError if it is not a rule."""
    return str(parse_rule(text))


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Rule:
    name, bracket, rest = text.strip().lstrip("\ufeff").partition("(")
    name = name.strip()
    verb = _VERBS.get(name.lower())
    if not bracket:
        return _bare(text, name, verb)
    if name.lower() == "edit":
        verb = Verb.WRITE
    if verb is None:
        raise _wrong(text, f"{name[:40]!r} is not a verb", f"Use one of {', '.join(_VERBS)}")
    if not rest.endswith(")"):
        raise _wrong(text, "it does not end with ')'", f"Give one rule at a time, such as {_example(verb)}")
    subject = rest[:-1].strip()
    if not subject or "\0" in subject:
        raise _wrong(text, "its brackets hold nothing usable", f"Write it like {_example(verb)}")
    if verb is Verb.BASH:
        subject = subject[:-2] + " *" if subject.endswith(":*") else subject
        return Rule(verb, "" if subject.strip() == "*" else subject)
    if len(subject) > MAX_SUBJECT:
        raise _wrong(text, f"it is over {MAX_SUBJECT} characters", "Use a wildcard")
    return Rule(verb, _subject(text, verb, subject))


def _bare(text: str, name: str, verb: Verb | None) -> Rule:
    if verb in (Verb.SOCKET, Verb.ENV):
        raise _wrong(text, "it must say which one", f"Write it like {_example(verb)}")
    if verb is not None:
        return Rule(verb)
    if not re.fullmatch(r"[\w*.:-]{1,200}", name):
        fix = "Write a command as 'bash(git push *)' and a path as 'write(docs/**)'"
        raise _wrong(text, "it is neither verb(subject) nor a tool's name", fix)
    return Rule(Verb.TOOL, name.lower())


def _subject(text: str, verb: Verb, subject: str) -> str:
    if verb is Verb.NET:
        return _address(text, subject)
    if verb is Verb.INSTALL:
        if subject.lower() not in INSTALLERS:
            fix = f"Use one of {', '.join(INSTALLERS)}, or grant its host with 'net(HOST)'"
            raise _wrong(text, "that installer is not known", fix)
        return subject.lower()
    if verb is Verb.ENV:
        if not re.fullmatch(r"[A-Za-z_]\w*", subject, re.ASCII):
            raise _wrong(text, "that is not one variable's name", f"Write it like {_example(verb)}")
        return subject
    if verb is Verb.SOCKET and "*" in subject:
        raise _wrong(text, "a socket is named by its exact path", f"Write it like {_example(verb)}")
    if subject.startswith("!"):
        raise _wrong(text, "a glob cannot be negated", "Use --deny for what is to be kept out")
    if re.search(r"\),\s*\w+\(", subject):
        raise _wrong(text, "it holds several rules", "Give one rule at a time")
    if len(subject) > 2 and subject[0] == subject[-1] and subject[0] in "'\"":
        subject = subject[1:-1]
    return re.sub("//+", "/", subject)


def _address(text: str, subject: str) -> str:
    address = re.sub(r"^(domain:|[a-z]+://)", "", subject.lower()).rstrip("/")
    found = re.fullmatch(r"(\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:]+\])\.?(?::(\d{1,5}))?", address)
    if not found or (found[2] and not 0 < int(found[2]) < 65536):
        fix = "Write 'net(example.com)', 'net(*.example.com)' or 'net(127.0.0.1:8000)'"
        raise _wrong(text, "that is not a host with an optional port", fix)
    host, port = found.groups()
    if is_loopback(host):
        if not port:
            raise _wrong(text, "this machine is granted one port at a time", "Write 'net(127.0.0.1:8000)'")
        host = LOOPBACK
    if port:
        return f"{host}:{int(port)}"
    return "" if host == "*" else host


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"(.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\]", host))


def _example(verb: Verb) -> str:
    return f"'{verb}({_EXAMPLES.get(verb, 'docs/**')})'"


def _wrong(text: str, cause: str, fix: str) -> UsageError:
    return UsageError(f"{text[:80]!r} is not a rule: {cause}. {fix}.")
