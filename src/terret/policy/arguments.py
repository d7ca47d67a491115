"""Telling a program's options from its operands."""

from collections.abc import Sequence

Argv = tuple[str, ...]


class Arguments:
    def __init__(self, words: Sequence[str], valued: str = "", *, leading: bool = False) -> None:
        """`valued` lists the options that take a value. With `leading`, the first operand ends them."""
        self.operands: list[str] = []
        self._options: list[tuple[str, str]] = []
        takes, rest = valued.split(), iter(words)
        for word in rest:
            if word == "--":
                self.operands += rest
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                self._options.append((name, next(rest, "") if name in takes and not equals else value))
            elif word.startswith("-") and word != "-":
                for at, letter in enumerate(word[1:], start=2):
                    if f"-{letter}" in takes:
                        self._options.append((f"-{letter}", word[at:] or next(rest, "")))
                        break
                    self._options.append((f"-{letter}", ""))
            else:
                self.operands += [word, *rest] if leading else [word]

    def values(self, names: str) -> list[str]:
        wanted = names.split()
        return [value for name, value in self._options if name in wanted]

    def has(self, names: str) -> bool:
        return bool(self.values(names))

    @property
    def first(self) -> str:
        return self.operands[0] if self.operands else ""


def program(word: str) -> str:
    """`/usr/bin/python3.12` is `python`."""
    name = word.rpartition("/")[2]
    stem = name.rstrip("0123456789.")
    return stem if stem in ("python", "pip") else name
