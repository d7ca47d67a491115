"""Checks that every quotation appears verbatim in a source, as the source was at the start."""

import re

from terret.core.contract import QuoteCheck
from terret.core.verdict import CheckResult, Counts
from terret.gate.artifacts import Files, artifact_text, relative
from terret.gate.excerpts import listed
from terret.gate.roles import closest_match

_QUOTED = re.compile(
    r'“([^“”]+)”|「([^「」]+)」|『([^『』]+)』|«([^«»]+)»|„([^„“”]+)[“”]|(?<![\d=])"([^"]+)"'
    r"|(?<!\w)‘((?:[^‘’]|(?<=\w)’(?=\w))+)’"
)
_BLOCK = re.compile(r"(?m)(?:^ {0,3}>.*\n?)+")
_MARKS = str.maketrans("“”„‘’「」『』«»'", '"' * 12)
_CJK = "\u2e80-\u9fff\uff00-\uffef"


def quotations(text: str) -> list[str]:
    text = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", " ", text.replace("\r\n", "\n"))
    found = []
    for block in _BLOCK.findall(text):
        lines = [line.lstrip(" >") for line in block.splitlines()]
        credited = len(lines) > 1 and re.match(r"—|–|--", lines[-1])
        for paragraph in "\n".join(lines[:-1] if credited else lines).strip().split("\n\n"):
            opens = _QUOTED.match(paragraph)
            bare = opens and re.fullmatch(r"(?s)\s*(?:(?:[—–(\[（]|--).*)?", paragraph[opens.end() :])
            found.append(next(filter(None, opens.groups())) if opens and bare else paragraph)
    for paragraph in re.split(r"\n\s*\n", _BLOCK.sub("\n\n", text)):
        found += (next(filter(None, match.groups())) for match in _QUOTED.finditer(paragraph))
    return [quotation for quotation in found if re.search(r"\w", quotation)]


def _plain(text: str) -> str:
    """Line breaks and the style of quotation marks are layout, not wording."""
    return re.sub(f"(?<=[{_CJK}]) (?=[{_CJK}])", "", " ".join(text.translate(_MARKS).split()))


async def check_quotes(check: QuoteCheck, answer: str, final: Files, start: Files) -> CheckResult:
    artifact = relative(check.artifact, final.root) if check.artifact else None
    globs = tuple(relative(glob, final.root) for glob in check.sources)
    paths = [path for path in start.paths if path != artifact and closest_match(path, globs)]
    sources = [_plain((await artifact_text(path, start))[0]) for path in paths]

    def absent(quoted: list[str]) -> list[str]:
        # A full stop or a comma often stands inside the marks without being quoted.
        wording = {each: _plain(each).rstrip(".,。，") for each in quoted}
        return [each for each in quoted if not any(wording[each] in source for source in sources)]

    text, detail = await artifact_text(artifact, final) if artifact else (answer, "")
    quoted = quotations(text)
    wrong = absent(quoted)
    if not paths:
        detail = f"No starting file matches the sources {listed(check.sources)}."
    elif wrong:
        detail = "\n".join(
            [f"Not found verbatim in {listed(paths)}:", *(f"  {_plain(q)[:300]}" for q in wrong[:8])]
        )
    elif not quoted:
        detail = detail or "It holds no quotation. Put each in quotation marks or a block quote."
    earlier = quotations((await artifact_text(artifact, start))[0]) if artifact else None
    return CheckResult(
        name=f"quotations in {artifact or 'the answer'}",
        passed=not detail,
        detail=detail,
        counts=Counts(passed=len(quoted) - len(wrong), failed=len(wrong)),
        passed_before=None if earlier is None else bool(earlier) and not absent(earlier),
    )
