"""Programs that run other commands, and what they would run."""

import re
from collections.abc import Sequence

from msgspec import Struct

from terret.policy.arguments import Arguments, Argv, program
from terret.policy.words import UNKNOWN, UnreadableError


class Wrapped(Struct, frozen=True, kw_only=True):
    commands: tuple[Argv, ...] = ()
    scripts: tuple[str, ...] = ()
    parameters: Argv = ()  # $0, $1 and so on, for the scripts
    transparent: bool = True  # the wrapper adds no power, so it needs no allowance of its own
    folder: str = ""


_UV = (
    "--with --with-requirements --with-editable --from --python -p --extra --group --package --project"
    " --directory --env-file --index --index-url --only-group --no-group -w"
)
# The options that take a value, and how many operands come before the command.
_PREFIXES = {
    **dict.fromkeys(("nohup", "builtin", "setsid", "busybox", "noglob", "unbuffer", "chronic"), ("", 0)),
    **dict.fromkeys(("timeout", "gtimeout"), ("-s --signal -k --kill-after", 1)),
    "command": ("", 0),
    "coproc": ("", 0),
    "exec": ("-a", 0),
    "time": ("-f --format", 0),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n --class --classdata", 0),
    "stdbuf": ("-i -o -e", 0),
    "taskset": ("", 1),
    "chrt": ("", 1),
}
_RUNNERS = {
    **dict.fromkeys(("sudo", "doas"), ("-u -g -h -p -C -D -R -T -U --user --group --chdir", 0)),
    **dict.fromkeys(("uv run", "uvx", "uv tool run"), (_UV, 0)),
    **dict.fromkeys(
        ("npx", "npm exec", "npm x", "bunx", "pnpx"), ("-p --package -w --workspace -c --call", 0)
    ),
    **dict.fromkeys(("pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx", "bundle exec", "cross-env"), ("", 0)),
    **dict.fromkeys(
        ("poetry run", "pdm run", "pipenv run", "hatch run", "pipx run", "pixi run"), ("--spec", 0)
    ),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), ("-n --name -p --prefix", 0)),
    **dict.fromkeys(("strace", "ltrace"), ("-e -o -p -s", 0)),
    **dict.fromkeys(("xvfb-run", "fakeroot", "valgrind", "unshare", "caffeinate", "pyenv exec"), ("-s", 0)),
    "flock": ("-w --timeout -E", 1),
    "chroot": ("", 1),
}
_SHELLS = frozenset({"bash", "sh", "dash", "zsh", "ksh", "ash", "rbash"})
_STREAMS = ("-", "/dev/stdin", "/dev/fd/0", "/dev/fd/63")
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


def unwrap(argv: Argv, stdin: str | None, upstream: Argv) -> Wrapped | None:
    """`stdin` is the text fed to it, if any is; `upstream` is the command that pipes into it."""
    name, words = program(argv[0]), argv[1:]
    if name in _PREFIXES:
        valued, skipped = _PREFIXES[name]
        arguments = Arguments(words, valued, leading=True)
        if name == "command" and arguments.has("-v -V"):
            return Wrapped()
        return Wrapped(commands=(tuple(arguments.operands[skipped:]),))
    if name in _SHELLS or name in ("source", "."):
        return _shell(words, stdin)
    if name == "env":
        return _env(words)
    if name in ("xargs", "parallel"):
        return _xargs(words, upstream)
    if name == "find":
        return Wrapped(commands=tuple(_find_commands(words)), transparent=False)
    return _quoting(name, words) or _runner(name, words)


def _quoting(name: str, words: Argv) -> Wrapped | None:
    """Those that take a command as one piece of text."""
    if name == "eval":
        return Wrapped(scripts=(" ".join(words[words[:1] == ("--",) :]),))
    if name == "trap":
        return Wrapped(scripts=tuple(word for word in Arguments(words).operands[:-1][:1] if word != "-"))
    if name == "alias":
        return Wrapped(scripts=tuple(word.partition("=")[2] for word in words), transparent=False)
    if name == "watch":
        return Wrapped(scripts=(" ".join(Arguments(words, "-n --interval", leading=True).operands),))
    if name in ("su", "script", "runuser") or (name == "flock" and "-c" in words[:4]):
        return Wrapped(
            scripts=tuple(Arguments(words, "-c --command").values("-c --command")), transparent=False
        )
    if name == "git":
        aliases = (re.match(r"(?is)alias\.[^=]+=(!?)(.*)", word) for word in words)
        scripts = [("" if found[1] else "git ") + found[2] for found in aliases if found]
        if words[:2] == ("submodule", "foreach"):
            scripts.append(" ".join(Arguments(words[2:], leading=True).operands))
        elif words[:1] == ("rebase",):
            scripts += Arguments(words, "-x --exec").values("-x --exec")
        commands = (words[2:],) if words[:2] == ("bisect", "run") else ()
        return Wrapped(commands=commands, scripts=tuple(scripts), transparent=False)
    return None


def _runner(name: str, words: Argv) -> Wrapped | None:
    if name == "python":
        arguments = Arguments(words, "-W -X -c", leading=True)
        module = arguments.has("-m") and not arguments.has("-c")
        return Wrapped(commands=(tuple(arguments.operands),), transparent=False) if module else None
    outer = None
    if name == "uv":
        outer = Arguments(words, _UV, leading=True)
        words = tuple(outer.operands)
    for length in (0, 1, 2):
        if known := _RUNNERS.get(" ".join((name, *words[:length]))):
            arguments = Arguments(words[length:], known[0], leading=True)
            folders = arguments.values("--directory --chdir") + (outer.values("--directory") if outer else [])
            command = arguments.operands[known[1] :]
            if command and name in ("npx", "uvx", "bunx", "pnpx"):
                command[0] = re.sub(r"(?<=.)@[\w.^~-]+$", "", command[0])
            return Wrapped(
                commands=(_after_assignments(command),),
                scripts=tuple(arguments.values("-c --call")) if "--call" in known[0] else (),
                transparent=False,
                folder=folders[0] if folders else "",
            )
    return None


def _shell(words: Argv, stdin: str | None) -> Wrapped | None:
    words = tuple(re.sub(r"^\+(?=\w+$)", "-", word) if len(word) < 4 else word for word in words)
    arguments = Arguments(words, "-o -O --rcfile --init-file", leading=True)
    if arguments.has("-c"):
        return Wrapped(scripts=(arguments.first,), parameters=tuple(arguments.operands[1:]))
    if arguments.first and arguments.first not in _STREAMS and not arguments.has("-s"):
        return None
    if arguments.first == "/dev/fd/63":
        raise UnreadableError("a shell runs the output of another command")
    return None if stdin is None or arguments.has("-n") else Wrapped(scripts=(stdin,))


def _env(words: Argv) -> Wrapped:
    words = words[words[:1] == ("-",) :]
    arguments = Arguments(words, "-u --unset -C --chdir -S --split-string", leading=True)
    if split := arguments.values("-S --split-string"):
        return Wrapped(scripts=(" ".join(("env", *split, *arguments.operands)),))
    command = _after_assignments(arguments.operands)
    assigned = arguments.operands[: len(arguments.operands) - len(command)]
    return Wrapped(
        commands=(command,),
        transparent=bool(command) and not any(map(steers_programs, assigned)),
        folder="".join(arguments.values("-C --chdir")[-1:]),
    )


def steers_programs(assignment: str) -> bool:
    """Whether setting this variable can make a harmless command run something else."""
    return bool(
        re.match(r"(PATH|ENV|IFS|PS4|HOME|(LD|DYLD|BASH|GIT|XDG)_\w+|RIPGREP_CONFIG_PATH)\+?=", assignment)
    )


def _after_assignments(words: Sequence[str]) -> Argv:
    start = next((at for at, word in enumerate(words) if not re.match(r"\w+=", word)), len(words))
    return tuple(words[start:])


def _xargs(words: Argv, upstream: Argv) -> Wrapped:
    valued = "-I -n -P -L -s -d -E -a -j --max-args --max-procs --delimiter --arg-file --jobs"
    arguments = Arguments(words, valued, leading=True)
    command = tuple(arguments.operands) or ("echo",)
    items: Argv = (UNKNOWN,)
    if upstream and program(upstream[0]) == "find":
        items = found_by(upstream[1:])
    elif upstream[:1] == ("echo",):
        items = tuple(" ".join(upstream[1:]).split())
    marker = "".join(arguments.values("-I")[-1:]) or ("{}" if arguments.has("-i --replace") else "")
    return Wrapped(commands=tuple(_filled(command, marker, items)) if marker else ((*command, *items),))


def _find_commands(words: Argv) -> list[Argv]:
    commands = []
    for at, word in enumerate(words):
        if word in _FIND_RUNS:
            commands += _filled(words[at + 1 : _end_of_action(words, at)], "{}", found_by(words))
    return commands


def _end_of_action(words: Argv, start: int) -> int:
    ends = (
        at for at in range(start, len(words)) if words[at] == ";" or words[at - 1 : at + 1] == ("{}", "+")
    )
    return next(ends, len(words))


def _filled(command: Argv, marker: str, items: Argv) -> list[Argv]:
    return [tuple(word.replace(marker, item) for word in command) for item in items]


def found_by(words: Argv) -> Argv:
    """Globs for all that a find with these arguments may act on."""
    words = words[words[:1] in (("-L",), ("-H",), ("-P",)) :]
    count = next((at for at, word in enumerate(words) if word.startswith(("-", "(", "!"))), len(words))
    branches: list[list[str]] = [[]]
    at = count
    while at < len(words):
        branches[-1].append(words[at])
        if words[at] in ("-o", "-or", ","):
            branches.append([])
        at = _end_of_action(words, at) + 1 if words[at] in _FIND_RUNS else at + 1
    acting = [branch for branch in branches if branch[-2:] != ["-prune", "-o"]]
    names = dict.fromkeys(map(_name_in, acting))
    return tuple(f"{start}/**/{name}" for start in words[:count] or (".",) for name in names)


def _name_in(branch: list[str]) -> str:
    for at, word in enumerate(branch[:-1]):
        if word in ("!", "-not") and branch[at + 1] == "(":
            break
        if word in ("-name", "-iname") and branch[at - 1 : at] not in (["!"], ["-not"]):
            return branch[at + 1]
    return "*"
