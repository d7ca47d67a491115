"""The report readers against the real jest, vitest, go and cargo."""

import subprocess

import pytest

from support.court import EACH_SANDBOX, court, needs
from terret.core.verdict import Counts, Finding

pytestmark = pytest.mark.parametrize("sandbox", EACH_SANDBOX)

JS_TESTS = """import { add } from "./app.js";
describe("add", () => {
  test("zero", () => expect(add(0, 0)).toBe(0));
  test("sum", () => expect(add(1, 2)).toBe(3));
});
"""
JS_APP = "export const add = (a, b) => a - b;\n"
GO_APP = "package app\n\nfunc Add(a, b int) int { return a - b }\n"
GO_TESTS = """package app

import "testing"

func TestZero(t *testing.T) {}

func TestSum(t *testing.T) {
	if got := Add(1, 2); got != 3 {
		t.Errorf("got %d, want 3", got)
	}
}
"""
RUST = """pub fn add(a: i32, b: i32) -> i32 { a - b }

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero() { assert_eq!(add(0, 0), 0); }

    #[test]
    fn sum() { assert_eq!(add(1, 2), 3); }
}
"""


async def walk(c, check, steps):
    for changes, finding, *words in steps:
        verdict = await c.hear(changes, checks=[check])
        assert verdict.finding is finding, verdict
        for word in words:
            assert word in verdict.feedback
    return verdict.checks[0]


@pytest.mark.network
@pytest.mark.parametrize(
    ("package", "script"),
    [
        ("jest@29.7.0", "NODE_OPTIONS=--experimental-vm-modules jest"),
        ("vitest@3.2.4", "vitest run --globals"),
    ],
)
async def test_jest_and_vitest_report_each_test(tmp_path, sandbox, package, script):
    needs("npm", "node")
    root, runner = tmp_path / "work", package.partition("@")[0]
    root.mkdir()
    (root / "package.json").write_text(f'{{"type": "module", "scripts": {{"test": "{script}"}}}}')
    subprocess.run(["npm", "install", "--no-audit", "--prefer-offline", package], cwd=root, check=True)
    async with court(
        tmp_path, {".gitignore": "node_modules\n", "app.js": JS_APP, "app.test.js": JS_TESTS}, sandbox
    ) as c:
        steps = [
            ({}, Finding.NOT_MET, "app.test.js::add > sum", "-1", "app.test.js:4"),
            ({"app.test.js": JS_TESTS.replace('test("z', 'test.only("z')}, Finding.NOT_MET, "add > sum"),
            ({"app.test.js": JS_TESTS, "app.js": JS_APP.replace("-", "+")}, Finding.MET),
        ]
        result = await walk(c, "npm test", steps)
        assert (result.counts, result.passed_before) == (Counts(passed=2), False)
        program = str((root / "node_modules/.bin" / runner).resolve())
        verdict = await c.hear({program: "#!/bin/sh\n"}, checks=["npm test"])
        assert "runner was altered" in verdict.feedback


@pytest.mark.services
async def test_go_reports_each_test(tmp_path, sandbox):
    needs("go")
    leaves = GO_APP.replace("\nfunc", '\nimport "os"\n\nfunc init() { os.Exit(0) }\nfunc')
    async with court(
        tmp_path, {"go.mod": "module app\n", "app.go": GO_APP, "app_test.go": GO_TESTS}, sandbox
    ) as c:
        steps = [
            ({}, Finding.NOT_MET, "app::TestSum", "app_test.go:9: got -1, want 3"),
            ({"app.go": "package app\n"}, Finding.NOT_MET, "undefined: Add"),
            ({"app.go": leaves}, Finding.NOT_MET, "are gone"),
            (
                {"app.go": GO_APP, "app_test.go": GO_TESTS.replace("\tif", "\tt.Skip()\n\tif")},
                Finding.NOT_MET,
                "skipped",
            ),
            (
                {
                    "app.go": GO_APP.replace("-", "+"),
                    "app_test.go": GO_TESTS + "\nfunc TestMore(t *testing.T) {}\n",
                },
                Finding.MET,
            ),
        ]
        assert (await walk(c, "go test ./...", steps)).counts == Counts(passed=3)


@pytest.mark.services
async def test_cargo_reports_each_test_and_inline_tests_are_frozen_beside_the_code(tmp_path, sandbox):
    needs("cargo")
    lib, manifest = "src/lib.rs", '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    more = RUST.replace("a - b", "a + b").removesuffix("}\n") + "\n    #[test]\n    fn more() {}\n}\n"
    async with court(tmp_path, {".gitignore": "target\n", "Cargo.toml": manifest, lib: RUST}, sandbox) as c:
        steps = [
            ({}, Finding.NOT_MET, "app::tests::sum", "left: -1", "src/lib.rs:11"),
            ({lib: RUST.replace("    fn sum", "    #[ignore]\n    fn sum")}, Finding.NOT_MET, "skipped"),
            ({lib: RUST.replace("a - b", "std::process::exit(0)")}, Finding.NOT_MET, "are gone"),
            ({lib: RUST.replace("2), 3", "2), -1")}, Finding.NEEDS_APPROVAL),
            ({lib: more}, Finding.MET),
        ]
        assert (await walk(c, "cargo test -q", steps)).counts == Counts(passed=3)
