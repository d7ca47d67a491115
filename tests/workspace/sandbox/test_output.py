import random
import re
import tracemalloc
from pathlib import Path

import pytest

from terret.core.errors import MachineError
from terret.workspace.sandbox import output
from terret.workspace.sandbox.output import Capture, Redactor


def capture(folder, data, piece=65536):
    captured = Capture(str(folder))
    for start in range(0, len(data), piece):
        captured.add(data[start : start + piece])
    captured.close()
    return captured


@pytest.mark.parametrize("piece", [7, 4096, 10**7])
def test_long_output_shows_head_failures_and_tail_and_says_how_to_read_on(tmp_path, piece):
    lines = [f"test_error_{number} PASSED" for number in range(1, 5001)]
    lines[2499] = "\x1b[31mFAILED test_sum - assert 1 == 2\x1b[0m"
    data = "\n".join([*lines, ""]).encode()
    captured = capture(tmp_path, data, piece)
    text = captured.text()
    assert Path(captured.log).read_bytes() == data
    assert text.startswith("test_error_1 PASSED\n")
    assert text.endswith("test_error_5000 PASSED\n")
    assert "failures:]\n2500: FAILED test_sum - assert 1 == 2\n[The output ends:]" in text
    assert f"{len(data):,} bytes, 5,000 lines" in text
    last_shown, offset = re.search(r"_(\d+) PASSED\n\[\.\.\..* offset (\d+)", text).groups()
    assert int(offset) == int(last_shown) + 1


def test_a_failure_deep_in_a_flood_is_found(tmp_path):
    flood = b"all is well here\n" * 500_000
    assert "\n500001: ERROR: disk\n" in capture(tmp_path, flood + b"ERROR: disk\n" + flood).text()


@pytest.mark.parametrize(
    "data",
    [
        b"x" * 10**6,
        bytes(10**5),
        b"\xff" * 15_000,
        "汉".encode() * 10**5,
        b"error\n" * 10**5,
        b"\x1b[" * 10**5,
    ],
    ids=["one line", "nul", "invalid", "chinese", "all failures", "escapes"],
)
def test_any_output_becomes_valid_text_of_bounded_size(tmp_path, data):
    text = capture(tmp_path, data).text()
    assert 0 < len(text.encode()) <= output.SHOWN_BYTES
    assert not re.search("[\0\x1b]", text)


def test_terminal_codes_and_redrawn_lines_are_dropped(tmp_path):
    data = b"\x1b]0;title\x07\x1b[1;32mok\x1b(B\x1b[m\r\n10%\r100%\n\ttab"
    assert capture(tmp_path, data).text() == "ok\n100%\n\ttab"


def test_the_log_stops_at_its_cap_and_the_tail_is_still_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "LOG_BYTES", 2**20)
    captured = capture(tmp_path, b"line\n" * 10**6 + b"the end")
    assert Path(captured.log).stat().st_size == 2**20
    assert "The first 1 MiB are in" in captured.text()
    assert captured.text().endswith("the end")


def test_secrets_are_redacted_wherever_the_stream_is_cut():
    chance, secrets = random.Random(1), ["abab", "abc-long", "c-l0", "xyx"]
    for _ in range(2000):
        data = "".join(chance.choices([*secrets, "a", "ab", "x", " "], k=8)).encode()
        redactor, result, rest = Redactor(dict.fromkeys(secrets, "[?]")), b"", data
        while rest:
            cut = chance.randint(1, 6)
            result, rest = result + redactor.feed(rest[:cut]), rest[cut:]
        result += redactor.flush()
        assert not any(secret.encode() in result for secret in secrets), data
        assert result == data or any(secret.encode() in data for secret in secrets)


async def test_a_log_is_redacted_and_can_be_read_but_not_changed_from_inside(box):
    box.secrets = {"open-sesame": "[redacted WORD]"}
    outcome = await box.run("echo open-sesame; seq 50000; printf open-; sleep 0.02; echo sesame")
    log = Path(outcome.log).read_text()
    assert log.count("[redacted WORD]") == outcome.output.count("[redacted WORD]") == 2
    assert (
        await box.run(f"head -2 {outcome.log}; : 2>/dev/null > {outcome.log}")
    ).output == "[redacted WORD]\n1\n"
    assert Path(outcome.log).read_text() == log


async def test_a_flood_takes_little_memory(one_box):
    await one_box.run("true")
    tracemalloc.start()
    try:
        outcome = await one_box.run("head -c 50000000 /dev/zero")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert outcome.total_bytes == Path(outcome.log).stat().st_size == 50_000_000
    assert peak < 5 * 2**20
    Path(outcome.log).unlink()


async def test_a_log_that_cannot_be_written_stops_the_command(one_box, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(output, "open", full_disk, raising=False)
    with pytest.raises(MachineError, match="No space left on device"):
        await one_box.run("yes")
