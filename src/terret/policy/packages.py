"""Commands that install, publish or reach the network."""

import re

from terret.policy.arguments import Arguments, Argv
from terret.policy.deeds import Deeds, address_in
from terret.policy.words import UNKNOWN

_NPM = r"install|i|in|add|ci|update|up|upgrade|view|info|outdated|audit"
# A program, the subcommands that fetch, and the install grant that covers them, if there is one.
_FETCHES = {
    "pip": (r"install|download|wheel|index", "pip"),
    "uv": (r"sync|add|remove|lock|pip (install|sync|compile)|(tool|python) (install|upgrade)", "uv"),
    **dict.fromkeys(("poetry", "pdm", "pipenv", "pipx"), (r"install|add|update|lock|sync|upgrade", "pip")),
    **dict.fromkeys(("npm", "pnpm", "bun"), (_NPM, "npm")),
    "yarn": (rf"{_NPM}|$", "npm"),
    "cargo": (r"install|fetch|add|update|vendor|search", "cargo"),
    "go": (r"get|mod download|install \S+@\S+", ""),
    **dict.fromkeys(("apt", "apt-get", "dnf", "yum", "apk", "brew"), (r"install|add|update|upgrade", "")),
    **dict.fromkeys(("conda", "mamba", "micromamba"), (r"install|create|update|env (create|update)", "")),
    **dict.fromkeys(("gem", "bundle", "composer", "rustup", "playwright"), (r"install|update|require", "")),
    **dict.fromkeys(("docker", "podman"), (r"pull|login", "")),
}
_PUBLISHES = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), r"(npm )?(publish|unpublish|deprecate)"),
    **dict.fromkeys(("uv", "poetry", "pdm", "hatch", "flit", "maturin", "cargo"), r"publish|upload|yank"),
    **dict.fromkeys(("docker", "podman", "gem", "helm"), r"(image )?push"),
    **dict.fromkeys(("gh", "glab"), r"(?!help|version)\S+"),
    **dict.fromkeys(("mvn", "vercel", "netlify", "wrangler", "firebase", "fly", "flyctl"), r"deploy|publish"),
    **dict.fromkeys(("terraform", "tofu", "kubectl"), r"apply|destroy|delete"),
    "twine": r"upload",
}
_GLOBAL_OPTIONS = "--prefix -C --dir --cwd --filter -F -w --workspace --directory --project --python --proxy"
_CURL = (
    "-o --output -H --header -d --data --data-raw --data-binary --data-urlencode --json -F --form -X"
    " --request -u --user -A --user-agent -e --referer -b --cookie -c --cookie-jar -m --max-time"
    " --connect-timeout -w --write-out -T --upload-file --retry --retry-delay --retry-max-time -x --proxy"
    " --noproxy -D --dump-header --url -K --config --cacert --cert --key -r --range --resolve --unix-socket"
)
_WGET = "-O --output-document -o -P --directory-prefix -t --tries -T --timeout -U --header --post-data"


def package_deeds(name: str, words: Argv) -> Deeds | None:
    if name not in _FETCHES and name not in _PUBLISHES:
        return None
    words = words[name == "cargo" and "".join(words[:1]).startswith("+") :]
    plain = Arguments(words, _GLOBAL_OPTIONS, leading=True).operands
    arguments = Arguments(words, _GLOBAL_OPTIONS)
    action = " ".join(arguments.operands)
    deeds = Deeds(subcommand=(name, *plain[:1]), plain=(name, *plain))
    if arguments.has("--help --version" + (" -v" if name == "yarn" else "")):
        return deeds
    if name in _PUBLISHES and re.match(rf"({_PUBLISHES[name]})( |$)", action):
        deeds.publishes = not arguments.has("--dry-run")
        if name == "gh":
            deeds.hosts, deeds.subcommand = ["api.github.com"], (name, *plain[:2])
    elif name in _FETCHES and re.match(rf"({_FETCHES[name][0]})( |$)", action) and not _is_offline(arguments):
        deeds.installer = _FETCHES[name][1]
        urls = (word.rpartition("=")[2] if word.startswith("--") else word for word in words)
        deeds.hosts = [address for url in urls if "://" in url and (address := address_in(url))]
        deeds.hosts = deeds.hosts or ([] if deeds.installer else [UNKNOWN])
    return deeds


def _is_offline(arguments: Arguments) -> bool:
    local = all(word.startswith((".", "/")) or word.endswith(".whl") for word in arguments.operands[1:])
    wheels = all(word.endswith(".whl") for word in arguments.operands[1:])
    alone = arguments.has("--no-deps") and (wheels or arguments.has("--no-build-isolation"))
    return arguments.has("--offline --no-index") or (local and alone)


def network_deeds(name: str, words: Argv) -> Deeds | None:
    if name in ("curl", "wget"):
        arguments = Arguments(words, _CURL if name == "curl" else _WGET)
        urls = arguments.operands + arguments.values("--url")
        # A word without a dot is more likely the value of a rare option than a host.
        urls = [url if "://" in url else f"http://{url}" for url in urls if re.search(rf"[.:{UNKNOWN}]", url)]
        sent = arguments.values("-d --data --data-binary --json -F --form")
        outputs = arguments.values("-o --output" if name == "curl" else "-O --output-document")
        return Deeds(
            hosts=[address for url in urls if (address := address_in(url))],
            writes=[path for path in outputs if path != "-"],
            prints=[word.partition("@")[2] for word in sent if re.match(r"(\w+=)?@", word)]
            + arguments.values("-T --upload-file"),
        )
    if name in ("ssh", "sftp", "nc", "ncat", "telnet", "ping", "dig", "nslookup"):
        arguments = Arguments(words, "-p -i -o -F -J -L -R -w -W -c" + (" -l" if name == "ssh" else ""))
        if not arguments.first or (name in ("nc", "ncat") and arguments.has("-l")):
            return Deeds()
        ports = arguments.values("-p") or ["22"] if name in ("ssh", "sftp") else arguments.operands[1:2]
        return Deeds(hosts=[address_in(":".join((f"tcp://{arguments.first}", *ports[:1]))) or UNKNOWN])
    if name in ("scp", "rsync"):
        operands = Arguments(
            words, "-e -i -o --exclude --include" if name == "rsync" else "-P -i -o"
        ).operands
        hosts = [address for word in operands if (address := address_in(word))]
        target = [word for word in operands[-1:] if not address_in(word)]
        wipes = any(word.startswith("--delete") for word in words)
        return Deeds(hosts=hosts, uses=operands[:-1], deletes=target if wipes else [], recursive=True)
    return None
