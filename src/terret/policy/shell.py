"""Every command that a piece of bash would run.

tree-sitter finds the statements. Their words are read again from the source, because the grammar passes
over some substitutions, such as those in ${...}, and splits some words where bash does not.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from terret.policy.arguments import Arguments, Argv, program
from terret.policy.patterns import is_glob, within
from terret.policy.syntax import Document, parse
from terret.policy.words import MARKS, UNKNOWN, UnreadableError, Words
from terret.policy.wrappers import Wrapped, steers_programs, unwrap

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_CHARACTERS = 256_000
MAX_NESTING = 16
MAX_STEPS = 5000  # commands and expansions; a long one counts as several
MAX_LOOP_VALUES = 16  # a longer loop is read once, its variable unknown

_SIMPLE = re.compile(r"[\w./][\w./:@+-]*(?: [\w./:@+=,*-]+)*", re.ASCII)
_KEYWORD = re.compile(
    r"(if|then|else|elif|fi|for|while|until|do|done|case|esac|select|function|export)\b(?!\S)"
)
_PYTHON = r"[\w./]*python[\d.]*"  # scripts often choose between several, and any is judged alike
_REDIRECTS = ("file_redirect", "herestring_redirect")
_STATEMENTS = frozenset(
    "program list compound_statement do_group if_statement elif_clause else_clause while_statement"  # noqa: SIM905
    " case_statement case_item c_style_for_statement negated_command function_definition"
    " variable_assignments ERROR".split()
)
_SETS_UP_SHELL = (
    r"(pyenv|rbenv|nodenv) (virtualenv-)?init|(conda|micromamba) shell|(fnm|opam) env|brew shellenv"
)


class Call(Struct, kw_only=True):
    argv: Argv  # empty for a redirection that stands alone
    folder: str
    outer: tuple[Argv, ...] = ()  # the wrappers that it stands in
    transparent: bool = False
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    stdin: str | None = None  # the text that it is fed, if it is fed any


class Script(Struct):
    calls: list[Call] = []
    doubts: list[str] = []  # why some of it could not be read
    steps: int = 0


class _Streams(Struct):
    inputs: list[str] = []
    outputs: list[str] = []
    words: list[str] = []  # arguments that stand after a redirection
    text: str | None = None


def read_script(source: str, root: str) -> Script:
    script = Script()
    if len(source) > MAX_CHARACTERS:
        script.doubts.append(f"it is over {MAX_CHARACTERS:,} characters long")
    elif MARKS.search(source):
        script.doubts.append("it holds control characters")
    else:
        try:
            _Reader(source, script, root, root, {}, 0).read()
        except (RecursionError, OverflowError):
            script.doubts.append(f"it has over {MAX_STEPS:,} commands and expansions, or nests too deeply")
    return script


class _Reader:
    def __init__(
        self, source: str, script: Script, root: str, folder: str, variables: dict[str, str], depth: int
    ) -> None:
        self._source = source
        self._script = script
        self._root = root
        self._folder = folder
        self._variables = variables
        self._depth = depth
        self._words = Words(source, self)
        self._tree: Node | None = None
        self._documents: dict[int, Document] = {}
        self._upstream: Argv = ()
        self._piped_text: str | None = None
        self._pushed: list[str] = []

    def read(self) -> None:
        if _SIMPLE.fullmatch(self._source) and not _KEYWORD.match(self._source):
            try:
                self._run(tuple(self._source.split(" ")), _Streams())
            except UnreadableError as error:
                self._script.doubts.append(str(error))
            return
        self._tree, self._documents = parse(self._source)
        if self._tree.has_error:
            self._script.doubts.append("it has a syntax error, or syntax that the parser does not know")
            self._guess(self._source)
        self._walk(self._tree)

    def value(self, name: str) -> str | None:
        fixed = {"HOME": os.path.expanduser("~"), "TMPDIR": "/tmp", "PWD": self._folder, "SHELL": "bash"}
        return self._variables.get(name, fixed.get(name))

    def output_of(self, script: str) -> str:
        before = len(self._script.calls)
        self._nested(script, self._folder)
        calls = self._script.calls[before:]
        if re.match(_SETS_UP_SHELL, script):
            return ""
        if re.fullmatch(rf"(?:(?:command -v|which) {_PYTHON}(?: 2>/dev/null)?(?: \|\| |$))+", script):
            return "python"
        if len(calls) != 1 or not calls[0].argv:
            return UNKNOWN
        match calls[0].argv:
            case ("pwd",):
                return self._folder
            case ("git", "rev-parse", "--show-toplevel"):
                return self._root
            case ("mktemp",) | ("mktemp", "-d" | "-t", *_):
                return "/tmp/tmp.XXXXXX"
            case ("which", name) | ("command", "-v", name):
                return name
            case ("echo", *words) if not "".join(words).startswith("-"):
                return " ".join(words)
        return UNKNOWN

    def closing(self, bracket: int) -> int:
        node = self._tree and self._tree.descendant_for_byte_range(bracket, bracket + 1)
        if node and node.type in ("$(", "<(", ">(") and node.parent and "substitution" in node.parent.type:
            return node.parent.end_byte - 1
        depth = 0
        for found in re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*"|[()]""").finditer(self._source, bracket):
            depth += {"(": 1, ")": -1}.get(found[0], 0)
            if depth == 0:
                return found.start()
        raise UnreadableError("a bracket is not closed")

    def count_step(self, size: int = 0) -> None:
        self._script.steps += 1 + size
        if self._script.steps > MAX_STEPS:
            raise OverflowError

    def _nested(self, source: str, folder: str, parameters: Argv = ()) -> None:
        if self._depth >= MAX_NESTING:
            raise UnreadableError(f"it nests more than {MAX_NESTING} deep")
        self.count_step(len(source) // 500)
        variables = self._variables | {str(at): word for at, word in enumerate(parameters)}
        # Computed text may hold any command; what is known of it is still judged.
        if UNKNOWN in source:
            self._script.doubts.append("it runs text that is only known once it runs")
        source = source.replace(UNKNOWN, "${_}")
        _Reader(source, self._script, self._root, folder, variables, self._depth + 1).read()

    def _guess(self, text: str) -> None:
        """Rough commands from text that cannot be read, so that a deny rule still denies."""
        for piece in re.split(r"[;&|\n(){}`]", text)[:200]:
            piece = re.sub(r"^(\s*(if|then|else|elif|while|until|do|time|!)\s)+", "", piece)
            if words := tuple(re.sub(r"""['"\\]""", "", piece).replace(",", " ").split()):
                self._script.calls.append(Call(argv=words, folder=UNKNOWN, transparent=True))

    def _walk(self, node: "Node", streams: _Streams | None = None) -> None:
        try:
            self._statement(node, streams or _Streams())
        except UnreadableError as error:
            self._script.doubts.append(str(error))
            self._guess(self._source[node.start_byte : node.end_byte])

    def _statement(self, node: "Node", streams: _Streams) -> None:
        kind, children = node.type, node.named_children
        if kind == "command":
            self._command(node, streams)
            return
        if kind in ("redirected_statement", *_REDIRECTS):
            self._redirected(children if kind == "redirected_statement" else [node], streams)
            return
        if kind == "pipeline":
            self._pipeline(children, streams)
            return
        if kind == "list":
            # A long chain leans left, and must not cost a level of recursion a link.
            later = []
            while children[0].type == "list":
                later.append(children[1:])
                children = children[0].named_children
            *earlier, last = [*children, *(child for group in reversed(later) for child in group)]
            for child in earlier:
                self._walk(child)
            self._walk(last, streams)
            return
        self._run((), streams)
        self._compound(node)

    def _compound(self, node: "Node") -> None:
        kind, folder = node.type, self._folder
        if kind == "for_statement":
            self._loop(node)
        elif kind == "variable_assignment":
            self._assign(node)
        elif kind in _STATEMENTS or kind in ("subshell", "declaration_command"):
            for child in node.named_children:
                self._walk(child)
            if kind in ("subshell", "function_definition"):
                self._folder = folder
        elif kind != "comment":
            words = self._words.split(node.start_byte, node.end_byte, operators=True)
            if words[:1] == ["["] and re.search(r"\s>", self._source[node.start_byte : node.end_byte]):
                raise UnreadableError("a test holds a redirection")

    def _pipeline(self, stages: Sequence["Node"], streams: _Streams) -> None:
        folder, before = self._folder, (self._upstream, self._piped_text)
        for stage in stages:
            count = len(self._script.calls)
            self._walk(stage, streams if stage is stages[-1] else None)
            calls = self._script.calls[count:]
            self._upstream = calls[0].argv if len(calls) == 1 else ()
            echoed = self._upstream[:1] == ("echo",) and not "".join(self._upstream[1:]).startswith("-")
            fed = calls[0].stdin if self._upstream == ("cat",) else None
            self._piped_text = " ".join(self._upstream[1:]) if echoed else fed or UNKNOWN
            # The grammar reads `cd x && a > f | b` as a pipe from the whole chain.
            if stage.type == "command":
                self._folder = folder
        self._upstream, self._piped_text = before

    def _loop(self, node: "Node") -> None:
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        if variable is None or body is None:
            raise UnreadableError("a loop is incomplete")
        name = self._source[variable.start_byte : variable.end_byte]
        values = self._split(node.children_by_field_name("value"))
        if not 0 < len(values) <= MAX_LOOP_VALUES or self._assignments[name]:
            values = [UNKNOWN]
        folder = self._folder
        for value in values:
            self._variables[name], self._folder = value, folder
            self._walk(body)

    @cached_property
    def _assignments(self) -> Counter[str]:
        return Counter(re.findall(r"(?<![\w$-])(\w++)(?:\+?=|:=|\[)", self._source))

    def _assign(self, node: "Node", *, lasting: bool = True) -> None:
        self.count_step()
        name, equals, value = self._words.joined(node.start_byte, node.end_byte).partition("=")
        if steers_programs(name + equals):
            self._script.calls.append(Call(argv=("export", f"{name}={value}"), folder=self._folder))
        if lasting:
            name = re.split(r"[+\[]", name)[0]
            # Which of several assignments holds depends on how the script runs.
            certain = self._assignments[name] == 1 and not value.startswith("(")
            if not certain and re.fullmatch(_PYTHON, value):
                alike = re.findall(rf"(?<![\w$-]){re.escape(name)}={_PYTHON}(?![^\s;])", self._source)
                certain = len(alike) == self._assignments[name]
            value = os.path.expanduser(value) if value.startswith("~/") else value
            self._variables[name] = value if certain and len(value) <= 4096 else UNKNOWN

    def _split(self, nodes: Sequence["Node"]) -> list[str]:
        """The words of these nodes. Neighbours are read as one stretch, as bash reads them."""
        stretches: list[list[int]] = []
        for node in nodes:
            gap = self._source[stretches[-1][1] : node.start_byte] if stretches else "?"
            if gap.replace("\\\n", "").strip(" \t"):
                stretches.append([node.start_byte, node.end_byte])
            else:
                stretches[-1][1] = node.end_byte
        return [word for start, end in stretches for word in self._words.split(start, end)]

    def _command(self, node: "Node", streams: _Streams) -> None:
        words = []
        for child in node.children:
            if child.type == "variable_assignment":
                self._assign(child, lasting=False)
            elif child.type in _REDIRECTS:
                self._redirect(child, streams)
            elif child.type == "subshell":
                self._walk(child)
            else:
                words.append(child)
        self._run((*self._split(words), *streams.words), streams)

    def _redirected(self, children: Sequence["Node"], streams: _Streams) -> None:
        body = [child for child in children if child.type not in _REDIRECTS]
        for child in children:
            if child.type in _REDIRECTS:
                self._redirect(child, streams)
        if not body:
            self._run(tuple(streams.words), streams)
        for child in body:
            self._walk(child, streams)

    def _redirect(self, node: "Node", streams: _Streams) -> None:
        targets = [child for child in node.named_children if child.type != "file_descriptor"]
        if targets and (document := self._documents.get(targets[0].start_byte - 1)):
            start, end = document.body
            streams.text = self._words.document(start, end) if document.expands else self._source[start:end]
            streams.words += self._split(targets[1:])
            return
        if targets and re.compile(r"<(?!\()").match(self._source, targets[0].start_byte):
            raise UnreadableError("it is unclear where a here-document ends")
        operator = next((child.type for child in node.children if not child.is_named), "")
        words = self._split(targets)
        if operator.endswith("&-"):
            words.insert(0, "-")
        target = words[0] if words else UNKNOWN
        streams.words += words[1:]
        if operator == "<<<":
            streams.text = target
        elif "&" not in operator[1:] or not re.fullmatch(r"\d*-?", target):
            (streams.outputs if ">" in operator else streams.inputs).append(target)

    def _run(self, argv: Argv, streams: _Streams, outer: tuple[Argv, ...] = (), folder: str = "") -> None:
        if not (argv or streams.inputs or streams.outputs):
            return
        self.count_step(len(argv) // 4)
        call = Call(argv=argv, folder=folder or self._folder, outer=outer, inputs=tuple(streams.inputs))
        call.outputs = () if outer else tuple(streams.outputs)
        self._script.calls.append(call)
        if not argv:
            return
        name = program(argv[0])
        if UNKNOWN in name or (is_glob(name) and name not in ("[", "[[")):
            raise UnreadableError("the name of a command is only known once it runs")
        if argv[0] in ("{", "}", "!", "do", "done", "then", "fi"):
            raise UnreadableError(f"the parser and bash disagree about {argv[0]!r}")
        if len(outer) > MAX_NESTING:
            raise UnreadableError(f"it nests more than {MAX_NESTING} deep")
        self._builtin(name, argv[1:])
        call.stdin = self._piped_text if streams.text is None else streams.text
        if wrapped := unwrap(argv, call.stdin, self._upstream):
            call.transparent = wrapped.transparent
            self._enter(call, wrapped, streams)

    def _enter(self, call: Call, wrapped: Wrapped, streams: _Streams) -> None:
        folder = os.path.normpath(os.path.join(call.folder, wrapped.folder))
        for argv in filter(None, wrapped.commands):
            self._run(argv, streams, (*call.outer, call.argv), folder)
        for source in wrapped.scripts:
            self._nested(source, folder, wrapped.parameters)

    def _builtin(self, name: str, words: Argv) -> None:
        if name in ("cd", "pushd"):
            target = Arguments(words).first or os.path.expanduser("~")
            self._pushed.append(self._folder)
            folder = os.path.normpath(os.path.join(self._folder, target))
            if target == "-":
                self._folder = self._pushed[-2:][0]
            elif target.startswith(UNKNOWN):
                self._folder = UNKNOWN
            elif self._may_exist(folder, target):
                self._folder = folder
        elif name == "popd" and self._pushed:
            self._folder = self._pushed.pop()
        elif name in ("read", "mapfile", "readarray", "getopts") or (name, *words[:1]) == ("printf", "-v"):
            self._variables |= dict.fromkeys(words, UNKNOWN)

    def _may_exist(self, folder: str, target: str) -> bool:
        """After a `cd` that fails, the next command runs where the last one did."""
        if UNKNOWN in folder or is_glob(folder) or not within(folder, self._root) or os.path.isdir(folder):
            return True
        return any(target in word for call in self._script.calls[:-1] for word in call.argv)
