"""What well-known programs do with their operands."""

import os
import re

from terret.policy.arguments import Arguments, Argv, program
from terret.policy.deeds import Deeds
from terret.policy.git_commands import git_deeds
from terret.policy.packages import network_deeds, package_deeds
from terret.policy.repository import Repository
from terret.policy.words import UNKNOWN
from terret.policy.wrappers import found_by

# They change nothing and show no file's content, whatever their arguments.
_INERT = frozenset(
    "echo printf pwd true false : test [ cd pushd popd ls stat du df which type whoami id uname nproc"  # noqa: SIM905
    " basename dirname realpath readlink seq sleep tr expr printenv ps uptime free wait exit return set shift"
    " read break continue".split()
)
# They print the files that they are given. The value lists the options that take a value.
_PRINTERS = {
    **dict.fromkeys(("cat", "tac", "rev", "more", "less", "bat", "strings", "od", "hexdump", "zcat"), ""),
    **dict.fromkeys(("nl", "base64", "base32", "paste", "column", "comm", "join", "fold", "expand"), ""),
    **dict.fromkeys(("head", "tail"), "-n -c --lines --bytes"),
    "cut": "-d -f -c -b",
    "diff": "-x -U --exclude",
    "sort": "-k -t -o --output",
    "uniq": "-f -s -w",
    "xxd": "-l -s -c -g",
}
_MEASURES = frozenset({"wc", "cmp", "md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum", "cksum", "file"})
_SEARCH_OPTIONS = (
    "-e --regexp -f --file -A -B -C -m --max-count --include --exclude --exclude-dir --context --max-depth"
)
# Lines by number or by pattern, printed, or text replaced: no w and no e command.
_HARMLESS_SED = (
    r"(\s*+((\d+|\$|/[^/]*/)(,(\+?\d+|\$|/[^/]*/))?)?\s*([pdq=]|s/[^/\\]*/[^/\\]*/[gip\d]*)\s*(;|$))+"
)
_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin", "/usr/local/bin")


def is_system_program(word: str) -> bool:
    """`./ls` may be anything."""
    return os.path.dirname(word) in _SYSTEM_FOLDERS


def deeds_of(argv: Argv, folder: str, repository: Repository | None) -> Deeds:
    name, words = program(argv[0]), argv[1:]
    if name == "git":
        deeds = git_deeds(words, repository)
    else:
        deeds = (
            _reading(name, words)
            or _changing(name, words, folder)
            or network_deeds(name, words)
            or package_deeds(name, words)
            or Deeds()
        )
    # A computed word may be an option that writes.
    sure = name in _INERT or name == "cat" or not any(UNKNOWN in word for word in words)
    deeds.read_only = deeds.read_only and sure and is_system_program(argv[0])
    return deeds


def _reading(name: str, words: Argv) -> Deeds | None:
    if name in _INERT or (name in ("date", "tree", "hostname") and not Arguments(words).has("-s --set -o")):
        return Deeds(read_only=True)
    if name in _MEASURES:
        return Deeds(read_only=True, uses=Arguments(words).operands)
    if name in _PRINTERS:
        return _printer(name, Arguments(words, _PRINTERS[name]))
    if name in ("grep", "egrep", "fgrep", "zgrep", "rg", "ag"):
        return _search(name, words)
    if name in ("sed", "awk", "gawk", "mawk", "jq", "yq", "perl"):
        return _filter(name, words)
    if name == "find":
        written = [
            words[at + 1] for at, word in enumerate(words[:-1]) if word.startswith(("-fprint", "-fls"))
        ]
        deleted = list(found_by(words)) if "-delete" in words and "-empty" not in words else []
        return Deeds(read_only=not (written or "-delete" in words), writes=written, deletes=deleted)
    if name in ("source", "."):
        return Deeds(uses=list(words[:1]))
    return None


def _printer(name: str, arguments: Arguments) -> Deeds:
    files, written = arguments.operands, arguments.values("-o --output") if name in ("sort", "less") else []
    if name in ("uniq", "xxd"):
        files, written = files[:1], files[1:]
    read_only = not written and not arguments.has("--compress-program --pager")
    searched = files if name == "diff" else []
    return Deeds(read_only=read_only, prints=files, searches=searched, writes=written)


def _search(name: str, words: Argv) -> Deeds:
    walks = name in ("rg", "ag")
    arguments = Arguments(words, _SEARCH_OPTIONS + (" -g --glob -t --type -T -r --replace" if walks else ""))
    files = arguments.operands[not arguments.has("-e --regexp -f --file --files") :]
    deeds = Deeds(read_only=not arguments.has("--pre --hostname-bin --pager"))
    if arguments.has("-l -c -q --files-with-matches --count --quiet --files"):
        deeds.uses = files
        return deeds
    deeds.prints = files
    if walks or arguments.has("-r -R --recursive"):
        included = [name for name in arguments.values("--include -g --glob") if not name.startswith("!")]
        folders = files or ["."]
        deeds.searches = [f"{folder}/**/{name}" for folder in folders for name in included] or folders
    return deeds


def _filter(name: str, words: Argv) -> Deeds:
    valued = {"sed": "-e --expression -f --file", "perl": "-e -E -I -M", "jq": "-f", "yq": ""}.get(
        name, "-F -v -f"
    )
    # The suffix in -i.bak would read as more options.
    arguments = Arguments([re.sub(r"^(-[a-zA-Z0]*i)\..*", r"\1", word) for word in words if word], valued)
    given = arguments.values("-e --expression" + (" -E" if name == "perl" else ""))
    scripted = bool(given) or arguments.has("-f --file")
    files = arguments.operands[not scripted :]
    if name in ("sed", "perl", "yq") and arguments.has("-i --in-place --inplace"):
        return Deeds(writes=files)
    if name == "perl":
        return Deeds(prints=files if arguments.has("-p -n") else [])
    script = ";".join(given) if scripted else arguments.first
    if name == "sed":
        harmless = len(script) < 200 and re.fullmatch(_HARMLESS_SED, script) is not None
    else:
        harmless = name == "jq" or not re.search(r"system|getline|[|>@]", script)
    return Deeds(
        read_only=harmless and not arguments.has("-f --file -i -l -E" if "awk" in name else "-f --file"),
        prints=files,
    )


def _changing(name: str, words: Argv, folder: str) -> Deeds | None:
    if name in ("rm", "unlink", "shred", "rimraf"):
        arguments = Arguments(words, "-n -s" if name == "shred" else "")
        return Deeds(
            deletes=arguments.operands, recursive=name == "rimraf" or arguments.has("-r -R --recursive")
        )
    if name == "rmdir":
        return Deeds(moves=Arguments(words).operands)
    if name == "mkdir":
        return Deeds(makes=Arguments(words, "-m --mode").operands)
    if name in ("tee", "touch", "truncate"):
        return Deeds(writes=Arguments(words, "" if name == "tee" else "-s --size -r -d -t").operands)
    if name in ("chmod", "chown", "chgrp"):
        return Deeds(writes=[word for word in words if not re.fullmatch(r"-[Rfv]+|--.*", word)][1:])
    if name == "dd":
        named = {key: value for key, _, value in (word.partition("=") for word in words)}
        source = [named["if"]] if "if" in named else []
        return Deeds(uses=source, writes=[named["of"]]) if "of" in named else Deeds(prints=source)
    if name in ("cp", "mv", "ln", "install"):
        return _copying(name, Arguments(words, "-t --target-directory -m --mode -S"), folder)
    return None


def _copying(name: str, arguments: Arguments, folder: str) -> Deeds:
    into = arguments.values("-t --target-directory")
    *sources, target = [*arguments.operands, *into[:1]] or [""]
    if not sources:
        return Deeds()
    is_folder = UNKNOWN not in folder + target and os.path.isdir(os.path.join(folder, target))
    written = [target]
    if (into or is_folder or target.endswith("/")) and not arguments.has("-T"):
        written = [os.path.join(target, os.path.basename(source.rstrip("/"))) for source in sources]
    if name == "mv":
        return Deeds(moves=sources, writes=written)
    if target in ("/dev/stdout", "/dev/stderr"):
        return Deeds(prints=sources)
    return Deeds(uses=[] if arguments.has("-s") else sources, writes=written)
