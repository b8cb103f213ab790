// The true state of the stream, the age of its data, and what to do about each problem.
//
// A problem is {text, state, dismiss}: the first with a `state` names the whole.

import { byId, element, fill, keyName } from "./dom.js";
import { ago, counted, whole } from "./numbers.js";

const IDLE_SECONDS = 60;
const WORKER_PROBLEMS = {
  "no-kafka": {
    state: "No Kafka",
    text: "The worker cannot reach Kafka, so the curves stand still. Check the brokers; it resumes by itself.",
  },
  recovering: {
    state: "Recovering",
    text: "The worker is starting or recovering its stored curves. They appear here by themselves; if not, see its log.",
  },
};

const dismissed = new Set(); // the subjects of notices
let observed = null; // when the model last took an observation, in seconds of `performance.now`

const now = () => performance.now() / 1000;

export function workerProblems({ state, missing_shards: missing, notices }, model) {
  const problems = WORKER_PROBLEMS[state] ? [WORKER_PROBLEMS[state]] : [];
  if (missing.length && state !== "recovering") {
    const text = `Keys in ${counted(missing.length, "shard")} are left out: a worker is recovering or away. If this lasts, see that all workers run.`;
    problems.push({ state: "Partly live", text });
  }
  for (const { model: name, subject, detail, age_seconds: age } of notices) {
    if (!model || (name ?? model.name) !== model.name) continue;
    const text = `${subject}: ${detail} (${ago(age)}). For more, run “livecurve check” or see the worker's log.`;
    const nothingSince = age + 10 < (model.idle_seconds ?? Infinity);
    const dismiss = () => dismissed.add(subject);
    problems.push({ state: nothingSince && "Taking no records", text: !dismissed.has(subject) && text, dismiss });
  }
  return problems;
}

export function keyProblem(key, error, untick) {
  if (error.status === 404) return { text: `There is no key “${keyName(key)}”. It may have been deleted.`, dismiss: untick };
  return { state: "Partly live", text: `${keyName(key)} is not up to date. ${error.message}`, dismiss: untick };
}

export function showStatus(problems) {
  const age = observed == null ? null : now() - observed;
  const state = problems.find((each) => each.state)?.state ?? (age == null || age > IDLE_SECONDS ? "Idle" : "Live");
  if (byId("status").textContent !== state) byId("status").textContent = state;
  byId("status").className = { Live: "live", Idle: "quiet" }[state] ?? "";
  fill(byId("age"), age == null ? "" : `last observation ${ago(age)}`);
  fill(byId("notices"), ...problems.filter(({ text }) => text).map(notice));
}

function notice({ text, dismiss }) {
  const onclick = ({ target }) => {
    target.parentNode.remove();
    dismiss();
  };
  return element("p", {}, element("span", {}, text), ...(dismiss ? [element("button", { onclick }, "Dismiss")] : []));
}

// With shards missing, the totals are only a part of what is stored.
export function showTotals(model, complete) {
  observed = model?.idle_seconds == null ? null : now() - model.idle_seconds;
  if (!model) return fill(byId("totals"));
  const counts = `${counted(model.keys, "key")} · ${counted(model.observations, "observation")}`;
  const totals = complete ? ` · ${counts}` : model.keys ? ` · at least ${counts}` : "";
  const alarms = model.alarms ? [element("span", { className: "badge" }, `${whole(model.alarms)} drifting`)] : [];
  fill(byId("totals"), `${model.estimator}${totals} `, ...alarms);
}
