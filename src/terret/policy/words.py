"""Shell words as bash would pass them on: quotes removed, and all that is known expanded."""

import os
import re
from typing import Protocol

UNKNOWN = "\0"  # stands for text that only running the command would give
MAX_BRACES = 32
MAX_WORDS_FROM_BRACES = 256

# Unquoted characters that still mean something once a word is read. No source holds these marks.
_OPEN, _COMMA, _CLOSE, _BREAK, _EMPTY = "\1", "\2", "\3", "\4", "\5"
MARKS = re.compile("[\0-\5]")
_MARKED = {"{": _OPEN, ",": _COMMA, "}": _CLOSE, " ": _BREAK, "\t": _BREAK}
_UNMARK = str.maketrans(_OPEN + _COMMA + _CLOSE, "{,}", _EMPTY)
_PLAIN = re.compile(r"""[^\\'"$`{},<>()|&;~\s]+""")
_PLAIN_IN_QUOTES = re.compile(r"""[^\\"$`}]+""")
_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
_ANSI_C = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*)`", re.DOTALL)
_DEFAULTED = re.compile(r"(\w+):?[-=]")


class UnreadableError(Exception):
    """What the text would run cannot be told. The message says why."""


class Shell(Protocol):
    def value(self, name: str) -> str | None:
        """None for a variable that the script does not set."""

    def output_of(self, script: str) -> str:
        """Note the commands of a substitution, and say what it prints."""

    def closing(self, bracket: int) -> int:
        """Where the bracket at this offset is closed."""

    def count_step(self) -> None:
        """Count one step of work, and refuse past the limit."""


class Words:
    def __init__(self, source: str, shell: Shell) -> None:
        self._source = source
        self._shell = shell

    def split(self, start: int, end: int, *, operators: bool = False) -> list[str]:
        """`operators`: the stretch is a test or a pattern, in which they are no surprise."""
        marked = self._read(start, end, operators)
        return [word.translate(_UNMARK) for field in marked.split(_BREAK) if field for word in _braces(field)]

    def joined(self, start: int, end: int) -> str:
        """An assignment's value, which is not split."""
        return " ".join(self.split(start, end, operators=True))

    def document(self, start: int, end: int) -> str:
        """The body of a here-document whose delimiter is not quoted."""
        return self._quoted(start, end, closer="")[0]

    def _read(self, at: int, end: int, operators: bool) -> str:
        source, parts = self._source, [_BREAK]
        while at < end:
            char = source[at]
            if plain := _PLAIN.match(source, at, end):
                text, at = plain[0], plain.end()
            elif char == "\\":
                text, at = source[at + 1 : at + 2].replace("\n", ""), at + 2
            elif char in "'\"" or source.startswith(("$'", '$"'), at):
                text, at = self._string(at, end)
                text = text or _EMPTY
            elif char in "$`":
                text, at = self._expansion(at, end)
                text = re.sub(r"[ \t\n]+", _BREAK, text)
            elif source.startswith(("<(", ">("), at):
                close = self._shell.closing(at + 1)
                self._shell.output_of(source[at + 2 : close])
                text, at = "/dev/fd/63", close + 1
            elif char == "~" and parts[-1] == _BREAK and source[at + 1 : min(at + 2, end)] in "/ ":
                text, at = os.path.expanduser("~"), at + 1
            elif char in "<>()|&;\n" and not operators:
                raise UnreadableError(f"the parser and bash disagree about a {char!r}")
            else:
                text, at = _MARKED.get(char, char), at + 1
            parts.append(text)
        return "".join(parts)

    def _string(self, at: int, end: int) -> tuple[str, int]:
        source = self._source
        if ansi := _ANSI_C.match(source, at, end):
            return re.sub(r"\\(x[\da-fA-F]{1,2}|[0-7]{1,3}|.)", _unescape, ansi[1]), ansi.end()
        at += source[at] == "$"
        if source[at] == '"':
            return self._quoted(at + 1, end, closer='"')
        close = source.find("'", at + 1, end)
        if close < 0:
            raise UnreadableError("a quote is not closed")
        return source[at + 1 : close], close + 1

    def _quoted(self, at: int, end: int, closer: str) -> tuple[str, int]:
        source = self._source
        parts: list[str] = []
        while at < end:
            char = source[at]
            if char == closer:
                return "".join(parts), at + 1
            if plain := _PLAIN_IN_QUOTES.match(source, at, end):
                text, at = plain[0], plain.end()
            elif char == "\\" and source[at + 1 : at + 2] in "$`\\\n" + closer:
                text, at = source[at + 1 : at + 2].replace("\n", ""), at + 2
            elif char in "$`":
                text, at = self._expansion(at, end)
            elif char == '"' and closer:
                text, at = self._quoted(at + 1, end, closer='"')
            else:
                text, at = char, at + 1
            parts.append(text)
        if closer:
            raise UnreadableError(f"a {closer} is missing")
        return "".join(parts), at

    def _expansion(self, at: int, end: int) -> tuple[str, int]:
        source, shell = self._source, self._shell
        shell.count_step()
        if source[at] == "`":
            found = _BACKTICKS.match(source, at, end)
            if not found:
                raise UnreadableError("a backtick is not closed")
            return shell.output_of(re.sub(r"\\([`$\\])", r"\1", found[1])), found.end()
        if source.startswith("$(", at):
            close = shell.closing(at + 1)
            if source[at + 2] == "(" and shell.closing(at + 2) == close - 1:
                self.document(at + 3, close - 1)
                return UNKNOWN, close + 1
            return shell.output_of(source[at + 2 : close]), close + 1
        if source.startswith("${", at):
            return self._parameter(at + 2, end)
        if name := _NAME.match(source, at + 1, end):
            value = shell.value(name[0])
            return UNKNOWN if value is None else value, name.end()
        return "$", at + 1

    def _parameter(self, at: int, end: int) -> tuple[str, int]:
        inner, after = self._quoted(at, end, closer="}")
        if inner[:1] in " |\n" or inner.endswith("@P"):
            raise UnreadableError("a ${...} runs text as a command")
        if defaulted := _DEFAULTED.match(inner):
            return self._shell.value(defaulted[1]) or inner[defaulted.end() :], after
        value = self._shell.value(inner.partition(":?")[0])
        return UNKNOWN if value is None else value, after


def _unescape(found: re.Match[str]) -> str:
    code = found[1]
    if code[0] in "01234567" or (code[0] == "x" and len(code) > 1):
        return MARKS.sub(UNKNOWN, chr(int(code[1:], 16) if code[0] == "x" else int(code, 8)))
    return {"n": "\n", "t": "\t", "r": "\r", "'": "'", '"': '"', "\\": "\\"}.get(code, UNKNOWN)


def _braces(word: str) -> list[str]:
    if word.count(_OPEN) > MAX_BRACES:
        raise UnreadableError(f"a word has more than {MAX_BRACES} braces")
    done, pending = [], [word]
    while pending:
        word = pending.pop()
        group = _OPEN in word and re.search(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}", word)
        if not group:
            done.append(word)
            continue
        if _COMMA in group[1]:
            choices = group[1].split(_COMMA)
        else:
            choices = [UNKNOWN if re.fullmatch(r"\w+\.\.\w+(\.\.\d+)?", group[1]) else "{" + group[1] + "}"]
        pending += [word[: group.start()] + choice + word[group.end() :] for choice in reversed(choices)]
        if len(done) + len(pending) > MAX_WORDS_FROM_BRACES:
            raise UnreadableError(f"braces make more than {MAX_WORDS_FROM_BRACES} words of one")
    return done
