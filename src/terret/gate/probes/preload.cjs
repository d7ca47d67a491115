// Loaded into every Node that a check starts: asks jest and vitest for a report, and watches test processes.
"use strict";
const { appendFileSync } = require("fs");
const path = require("path");

const view = process.env.TERRET_VIEW;
const report = path.join(__dirname, "..", "reports", `${process.pid}-${Math.random().toString(36).slice(2)}`);
const script = process.argv[1] || "";
const options = process.argv.slice(2);
const stringify = JSON.stringify;

function emit(kind, file = "", text = "") {
  appendFileSync(`${report}.events`, stringify([kind, "", file, text]) + "\n");
}

function askForReport(flags) {
  if (options.some((o) => /^(--(outputFile|version|help|listTests|showConfig|clearCache)|list$|bench$)/.test(o))) return;
  process.env.TERRET_IN_RUNNER = "1";
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...flags);
  appendFileSync(`${report}.jest`, "");
}

function reportCaller(text) {
  for (const [, file] of String(new Error().stack).matchAll(/(?:\(|at (?:async )?)(?:file:\/\/)?(\/.+?):\d+:\d+/g)) {
    if (file !== __filename) return emit("meddled", path.relative(view, decodeURI(file)), text);
  }
}

function watchTestProcess() {
  for (const name of ["exit", "reallyExit"]) {
    const exit = process[name];
    process[name] = function (code) {
      if (!Number(code === undefined ? process.exitCode || 0 : code)) reportCaller("ends the process before the tests do");
      return exit.apply(this, arguments);
    };
  }
  const assert = require("assert");
  for (const owner of [assert, assert.strict]) {
    for (let [name, value] of Object.entries(owner)) {
      if (name === "strict" || !Object.getOwnPropertyDescriptor(owner, name).configurable) continue;
      const set = (other) => {
        reportCaller(`replaces assert.${name}`);
        value = other;
      };
      Object.defineProperty(owner, name, { get: () => value, set, enumerable: true, configurable: true });
    }
  }
}

if (view && require("worker_threads").isMainThread) {
  const judges = (process.env.TERRET_JUDGES || "").split("\n");
  const depth = Number(process.env.TERRET_NODE_DEPTH || 0);
  if (process.env.NODE_TEST_CONTEXT) {
    process.env.TERRET_NODE_DEPTH = depth + 1;
    if (depth === 0) watchTestProcess();
  } else if (judges.includes(path.relative(view, script)) && script) {
    watchTestProcess();
  } else if (process.env.TERRET_IN_RUNNER) {
    // A runner that a test started reports to that test alone.
  } else if (/\/(\.bin\/jest|jest(-cli)?\/bin\/jest(\.js)?)$/.test(script)) {
    askForReport(["--json", `--outputFile=${report}.jest`]);
  } else if (/\/(\.bin\/vitest|vitest\/vitest\.mjs)$/.test(script)) {
    askForReport(["--reporter=default", "--reporter=json", `--outputFile.json=${report}.jest`]);
  }
}
