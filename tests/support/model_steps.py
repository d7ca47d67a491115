"""What the scripted model server can be told to do in answer to one request."""

import json
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Step:
    text: str = ""
    calls: tuple[tuple[str, str], ...] = ()  # names, with their arguments as text
    reasoning: str = ""
    finish: str | None = None  # "length", "filter" or "refusal"; else a protocol's own word
    usage: dict | bool = True  # input_tokens, output_tokens, cached_tokens; False sends none
    ids: tuple[str, ...] = ()  # for the calls, in place of fresh ones
    plain: bool = False  # one JSON body, although a stream was asked for
    cut: str | None = None  # "clean" or "abrupt"
    hangs: bool = False
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: object = None  # bytes, an iterable of bytes, or JSON data, sent as they are


def say(text, **options):
    """A reply in words. The options are the fields of Step."""
    return Step(text=text, **options)


def call(name, /, **arguments):
    return raw_call(name, json.dumps(arguments, ensure_ascii=False))


def raw_call(name, raw_arguments_text, **options):
    return Step(calls=((name, raw_arguments_text),), **options)


def calls(*steps, text="", **options):
    """One reply with several calls; also the way to give a single call text, reasoning or usage."""
    return Step(text=text, calls=tuple(one for step in steps for one in step.calls), **options)


def fail(status, message="", headers=None, body=None):
    return Step(status=status, text=message or f"Scripted failure {status}", headers=headers or {}, body=body)


def cut(step, abrupt=False):
    """The stream ends halfway through the last call, or else the text. `abrupt` drops the connection."""
    return replace(step, cut="abrupt" if abrupt else "clean")


def hang():
    """Send the headers and then nothing, until the client leaves or the server stops."""
    return Step(hangs=True)


def empty():
    return Step()


def raw(body, status=200, headers=None):
    """Send exactly these bytes, or each piece of an iterable of them."""
    return Step(body=body, status=status, headers=headers or {})
