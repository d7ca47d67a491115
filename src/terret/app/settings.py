"""Reads the user's and the project's settings, and keeps an untrusted project within bounds."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from terret.app.home import Home
from terret.app.options import Options, layered, parse_options, provider_of
from terret.app.projects import load_project
from terret.core.contract import Budget, Mode
from terret.core.errors import UsageError
from terret.policy.rules import check_rule
from terret.workspace.decoding import decode_text

FORMAT_VERSION = 1
PROJECT_SETTINGS = Path(".terret", "config.toml")
_MOST_BYTES = 1 << 20
_NEEDS_TRUST = (
    *("model", "base_url", "fallback", "roles", "providers", "models"),
    *("allow", "mode", "sandbox", "image", "hidden_tests", "schema", "notify", "max_cost"),
    *("unprotect", "sign_off", "limit_memory", "limit_cpu", "limit_file_size"),
)


class Settings(Struct, frozen=True):
    options: Options  # user, then project, then environment
    always_allowed: tuple[str, ...]
    notices: tuple[str, ...]
    trusted: str | None  # what --trust has covered, for a run to remember


def load_settings(
    home: Home, folder: Path, environ: Mapping[str, str], flags: Options, trusted: str | None = None
) -> Settings:
    user, project = read_options(home.settings), read_options(folder / PROJECT_SETTINGS)
    environment = Options(
        model=environ.get("TERRET_MODEL") or None, base_url=environ.get("TERRET_BASE_URL") or None
    )
    record, notices = load_project(home, folder), []
    digest = trust_digest(project)
    trusted = digest if flags.trust else trusted
    if not (user.trust or digest in (trusted, record.trusted)):
        users_choice = layered(layered(user, environment), flags)
        skipped = [name for name in needing_trust(project) if not _harmless(name, project, users_choice)]
        project = msgspec.structs.replace(project, **dict.fromkeys(skipped))
        if skipped:
            why = "has changed since you trusted it" if trusted or record.trusted else "is not trusted"
            notices.append(
                f"{PROJECT_SETTINGS} {why}, so these were skipped: {', '.join(skipped)}. "
                "To use them: terret trust"
            )
    if user.mode in (Mode.PLAN, Mode.ASK) and project.mode is not Mode.PLAN:
        project = msgspec.structs.replace(project, mode=None)
    return Settings(layered(layered(user, project), environment), record.allow, tuple(notices), trusted)


def needing_trust(project: Options) -> dict[str, object]:
    return {name: value for name, value in project.given().items() if name in _NEEDS_TRUST}


def trust_digest(project: Options) -> str:
    return hashlib.sha256(msgspec.json.encode(needing_trust(project))).hexdigest()


def _harmless(name: str, project: Options, user: Options) -> bool:
    if name == "model":  # another model at an endpoint that the user chose
        same = user.model and provider_of(user.model) == provider_of(project.model or "")
        return bool(same or (user.base_url and provider_of(project.model or "") == "compatible"))
    if name == "max_cost":
        return (project.max_cost or 0) <= (user.max_cost or Budget().cost_usd)
    if name.startswith("limit_"):
        return bool(getattr(project, name) <= (getattr(user, name) or getattr(project, name)))
    if name == "unprotect":  # the closer glob wins, so it could lift the user's
        return not user.protect
    if name == "sign_off":
        return bool(project.sign_off or not user.sign_off)
    if name == "schema":
        return not any(
            "/../" in f"/{entry}" or "=/" in f"={entry}" or "~" in entry for entry in project.schema or ()
        )
    return name == "mode" and project.mode is Mode.PLAN


def read_options(path: Path) -> Options:
    try:
        path.lstat()  # a broken link is an error, or its denials would lapse in silence
    except (FileNotFoundError, NotADirectoryError):
        return Options()
    import tomllib

    text = read_text(path, "settings file")
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. {_toml_advice(text, str(error))}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be settings. Flatten it.") from None
    version = values.pop("version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UsageError(
            f"{path} says version = {version!r}, and this Terret reads {FORMAT_VERSION}. Upgrade Terret."
        )
    options = parse_options(values, str(path))
    try:
        return with_checked_rules(options)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _toml_advice(text: str, error: str) -> str:
    """Pasted or typed through an IME, a space, quote or comma can look right and not be."""
    if place := re.search(r"line (\d+), column (\d+)", error):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii() and not found.isalnum():
            return f"Type the plain character there, in place of {unicodedata.name(found, repr(found))}."
    return "Each line is NAME = VALUE, with text in straight quotes, as in: check = 'pytest -q'"


def with_checked_rules(options: Options) -> Options:
    rules = {name: getattr(options, name) for name in ("allow", "ask", "deny")}
    checked = {name: tuple(map(check_rule, given)) for name, given in rules.items() if given}
    return msgspec.structs.replace(options, **checked)


def read_text(path: Path, what: str) -> str:
    """A small file of the user's, in whatever encoding and line ending it was saved."""
    try:
        if not path.is_file():
            raise UsageError(f"The {what} {path} is not a file. Check the path.")
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"The {what} {path} cannot be read ({error.strerror}). Check its permissions."
        ) from None
    if len(data) > _MOST_BYTES:
        raise UsageError(f"The {what} {path} is over the limit of 1 MiB. Make it smaller.")
    return decode_text(data)
