"""What each git subcommand does."""

import os
import re

from terret.policy.arguments import Arguments, Argv
from terret.policy.deeds import Deeds, address_in
from terret.policy.repository import Repository
from terret.policy.words import UNKNOWN

_LOOKS = (
    "status|diff|log|show|blame|annotate|grep|ls-files|ls-tree|cat-file|rev-parse|rev-list|describe|shortlog"
    "|merge-base|name-rev|show-ref|for-each-ref|check-ignore|diff-tree|diff-files|whatchanged|version"
)
_PRINTS = "diff|log|show|blame|annotate|grep|cat-file"
_SUMMARY = "--stat --name-only --name-status --numstat --shortstat --quiet -l --files-with-matches"
_TRANSFER = "-b --branch --depth -o --origin --push-option -j --jobs --filter -c --config --reference"


def git_deeds(words: Argv, repository: Repository | None) -> Deeds:
    outer = Arguments(words, "-C -c --git-dir --work-tree --namespace --config-env", leading=True)
    action, rest = outer.first, outer.operands[1:]
    deeds = Deeds(
        folder=os.path.join("", *outer.values("-C")),
        subcommand=("git", action),
        plain=("git", *outer.operands),
    )
    arguments = Arguments(rest, _TRANSFER if action in ("push", "pull", "fetch", "clone") else "-m -e")
    if re.fullmatch(_LOOKS, action) or _only_lists(action, arguments):
        runs_more = arguments.has("--output --ext-diff --open-files-in-pager -O")
        deeds.read_only = not (runs_more or outer.has("-c --config-env --exec-path"))
        _note_shown(action, arguments, deeds)
    elif action in ("push", "pull", "fetch", "clone", "ls-remote"):
        _note_transfer(action, arguments, repository, deeds)
    elif action == "config" or (action == "remote" and arguments.first not in ("update", "show", "prune")):
        elsewhere = Arguments(rest, "-f --file").values("-f --file")
        local = [".git/config"] if repository else []
        deeds.writes = elsewhere or (["~/.gitconfig"] if arguments.has("--global") else local)
    elif action in ("send-email", "request-pull"):
        deeds.publishes = True
    else:
        _note_changes(action, arguments, deeds)
    return deeds


def _only_lists(action: str, arguments: Arguments) -> bool:
    first, count = arguments.first, len(arguments.operands)
    if action in ("branch", "tag"):
        changes = arguments.has("-d -D -m -M -c -C -u -f --delete --move --unset-upstream --set-upstream-to")
        return not changes and (not count or arguments.has("-l --list --contains --merged"))
    if action == "config":
        asks = arguments.has("--get --get-all --get-regexp -l --list") or first in ("get", "list")
        return asks or (count == 1 and not arguments.has("--unset --unset-all --remove-section"))
    lists = {
        "stash": ("list", "show"),
        "remote": ("", "get-url"),
        "worktree": ("list",),
        "reflog": ("", "show"),
    }
    return first in lists.get(action, ()) or not action


def _note_shown(action: str, arguments: Arguments, deeds: Deeds) -> None:
    if not re.fullmatch(_PRINTS, action) or arguments.has(_SUMMARY):
        return
    if action == "log" and not arguments.has("-p -u --patch -L"):
        return
    operands = arguments.operands[action == "grep" and not arguments.has("-e") :]
    deeds.prints = [re.sub(r"^(:\d|[^:]*):", "", word) for word in operands]
    if action == "grep":
        deeds.searches = operands or ["."]


def _note_transfer(action: str, arguments: Arguments, repository: Repository | None, deeds: Deeds) -> None:
    deeds.publishes = action == "push"
    known = repository and repository.remote_url(arguments.first or None, push=deeds.publishes)
    url = known or arguments.first
    if address := UNKNOWN if UNKNOWN in url else address_in(url):
        deeds.hosts = [address]
    elif deeds.publishes and "/" in url:
        deeds.remote_folder = url.removeprefix("file://")


def _note_changes(action: str, arguments: Arguments, deeds: Deeds) -> None:
    operands = arguments.operands
    everything = {".", "./", ":/", "*"} & set(operands)
    if action == "add":
        deeds.stages_all = bool(everything) or (not operands and arguments.has("-A --all -u --update"))
    elif action == "commit":
        deeds.stages_all = arguments.has("-a --all")
    elif action == "stash" and arguments.first in ("", "push", "save"):
        deeds.stages_all = bool(everything) or len(operands) < 2 or arguments.first == "save"
    elif action == "clean" and not arguments.has("-n --dry-run"):
        deeds.deletes, deeds.recursive = operands, True
        deeds.discards = "" if operands and not everything else "untracked files"
    elif action == "reset" and arguments.has("--hard"):
        deeds.discards = "uncommitted changes"
    elif action in ("checkout", "switch", "restore"):
        staged_only = arguments.has("--staged -S") and not arguments.has("--worktree -W")
        if (everything or arguments.has("-f --force --discard-changes")) and not staged_only:
            deeds.discards = "uncommitted changes"
    elif action == "rm" and not arguments.has("--cached -n --dry-run"):
        deeds.deletes, deeds.recursive = operands, arguments.has("-r")
    elif action == "mv":
        deeds.moves = operands[:-1]
    elif (action, arguments.first) in (("stash", "clear"), ("reflog", "expire")) or action.startswith(
        "filter-"
    ):
        deeds.discards = "history"
