import os

import pytest

from terret.gate.reports import State, read_reports

JUNIT = """<?xml version="1.0" encoding="{}"?>
<testsuites xmlns="urn:any"><testsuite><testsuite>
<testcase classname="A" name="求和"/>
<testcase classname="A" name="求和"><failure message="3 != 4"/></testcase>
<testcase name="later"><skipped/></testcase><testcase name="crash"><error>at A.java:7</error></testcase>
</testsuite></testsuite></testsuites>"""


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_junit_is_read_in_any_nesting_and_encoding(tmp_path, encoding):
    (tmp_path / "r.xml").write_bytes(JUNIT.format(encoding).encode(encoding))
    report = read_reports([tmp_path / "r.xml"], "")
    assert {test: (case.state, case.text) for test, case in report.cases.items()} == {
        "A::求和": (State.PASSED, ""),
        "A::求和 #2": (State.FAILED, "3 != 4"),
        "later": (State.SKIPPED, ""),
        "crash": (State.FAILED, "at A.java:7"),
    }


def test_a_report_that_cannot_be_read_is_an_unfinished_one(tmp_path):
    contents = {
        "a.xml": "<testsuite",
        "b.xml": '<!DOCTYPE a [<!ENTITY e "x">]><a/>',
        "c.jest": "",
        "d.events": '["x"]',
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(content)
    os.mkfifo(tmp_path / "pipe.xml")
    (tmp_path / "link.xml").symlink_to("pipe.xml")
    assert read_reports(tmp_path.iterdir(), "").unfinished == 6
