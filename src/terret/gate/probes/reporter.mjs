// The node:test reporter through which a check's tests report to the gate.
import path from "node:path";
import { fileURLToPath } from "node:url";

const line = (...fields) => JSON.stringify(fields.map((field) => String(field).toWellFormed?.() ?? field)) + "\n";

function explain(error) {
  const cause = error?.cause ?? error;
  return String(cause?.stack ?? cause?.message ?? cause ?? "").slice(0, 8000);
}

export default async function* report(events) {
  const names = [];
  const seen = new Map();
  const printed = new Map();
  yield line("begin", "", "", "");
  for await (const { type, data } of events) {
    const place = data?.file?.startsWith("file:") ? fileURLToPath(data.file) : data?.file;
    const file = place ? path.relative(process.env.TERRET_VIEW, place) : "";
    if (type === "test:stderr") printed.set(file, ((printed.get(file) ?? "") + data.message).slice(-8000));
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const error = data.details?.error;
    if (place && path.resolve(data.name) === place) {
      // The file as a whole: it did not load, or it declared no test.
      yield line(error ? "broken" : "script", file, file, error ? (printed.get(file) ?? explain(error)) : "");
      continue;
    }
    const skipped = data.skip || data.todo;
    const suite = data.details?.type === "suite";
    if (suite && !skipped && (!error || error.failureType === "subtestsFailed")) continue;
    const id = `${file}::${[...names.slice(0, data.nesting), data.name].join(" > ")}`;
    seen.set(id, (seen.get(id) ?? 0) + 1);
    let kind = !error ? "passed" : suite ? "broken" : "failed";
    if (skipped) kind = /test name/.test(data.skip) ? "filtered" : "skipped";
    yield line(kind, seen.get(id) > 1 ? `${id} #${seen.get(id)}` : id, file, explain(error));
  }
  yield line("end", "", "", "");
}
