// What is chosen, and the polling that keeps it fresh.

import { readChoice, writeChoice } from "./address.js";
import { RequestError, get, isRefused } from "./api.js";
import { showCurves } from "./curves.js";
import { byId, element, fill } from "./dom.js";
import { showFacts } from "./facts.js";
import { KeyList } from "./keys.js";
import { askForToken, forgetToken } from "./login.js";
import { fetchSnapshots, viewOf } from "./snapshots.js";
import { keyProblem, showStatus, showTotals, workerProblems } from "./status.js";

const COLOURS = ["#2f7ae5", "#e8802a", "#1fa67a", "#d6459b", "#8d63e0", "#b79a12", "#1fa3c4", "#8a7466"];
const POLL_MILLISECONDS = 1000;

const list = new KeyList((keys) => change({ keys }), refresh);
let choice = {};
let suggesting; // until the user does something, a few keys are picked for them
let colours = new Map(); // of the chosen keys
let held = new Map(); // their snapshots
let settings; // of their model
let admitted = false; // whether the worker has ever answered
let round = 0; // answers to an earlier round are dropped
let latest; // the promise of the latest round
let timer;

// Asks for news now, and resolves once the page shows it.
export async function refresh() {
  latest = poll();
  let awaited;
  while (awaited !== latest) await (awaited = latest);
}

async function poll() {
  clearTimeout(timer);
  const [mine, started] = [++round, performance.now()];
  const current = async (request) => {
    const answer = await request;
    if (mine !== round) throw new Error("superseded");
    return answer;
  };
  try {
    if (!document.hidden) showStatus(await load(current));
  } catch (error) {
    if (mine !== round) return;
    if (isRefused(error)) forgetToken();
    // Nothing that was shown, or is remembered, outlives a reload.
    if (isRefused(error) && admitted) return location.reload();
    if (error.status === 401) {
      showStatus([{ state: "Locked" }]);
      return askForToken(refresh);
    }
    const isOurs = !(error instanceof RequestError);
    if (isOurs) reportError(error);
    showStatus([{ state: isOurs ? "Page error" : "Offline", text: `${error.message} This page keeps trying.` }]);
  }
  // A slow worker is asked less often.
  timer = setTimeout(refresh, Math.max(POLL_MILLISECONDS, 5 * Math.min(performance.now() - started, 1000)));
}

// Returns the problems.
async function load(current) {
  const listing = await current(get("models"));
  const { models } = listing;
  admitted = true;
  if (!choice.model && models.length) adopt({ ...choice, model: models[0].name });
  const model = models.find(({ name }) => name === choice.model);
  const [problems, complete] = [workerProblems(listing, model), !listing.missing_shards.length];
  showModels(models, model);
  showTotals(model, complete);
  if (!model) {
    if (!models.length && listing.state !== "ready") return problems;
    held = new Map();
    list.show(null);
    draw(models.length ? "Choose a model from the menu." : "The worker has no models.");
    return choice.model ? [...problems, { text: `There is no model “${choice.model}”. It may have been deleted.` }] : problems;
  }

  const page = await current(get(`models/${model.name}/keys`, list.query(choice)));
  if (suggesting) suggest(page.keys, model.inputs.length === 1 && model.estimator !== "quantile-regression" ? 3 : 1);
  list.show(page, choice.order);
  list.tick(colours);
  held = await current(fetchSnapshots(model, choice, page.keys, held));
  settings = model.settings;
  const waiting = complete ? "No observations yet. Curves appear here as they arrive." : "Waiting for the stored curves.";
  draw(model.keys ? "Choose a key from the list." : waiting);
  const failed = [...held].filter(([, { error }]) => error && (error.status === 404 || listing.state !== "recovering"));
  return [...problems, ...failed.map(([key, { error }]) => keyProblem(key, error, () => untick(key)))];
}

// `otherwise` is said if there is no curve.
function draw(otherwise = "") {
  const chosen = [...colours].filter(([key]) => held.get(key)?.snapshot).map(([key, colour]) => {
    const { snapshot, finer } = held.get(key);
    return { key, colour, snapshot, drawn: (finer?.view === viewOf(choice) && finer.snapshot) || snapshot };
  });
  fill(byId("empty"), otherwise);
  [byId("empty").hidden, byId("curves").hidden] = [chosen.length > 0 || !otherwise, !chosen.length];
  const axes = showCurves(chosen, settings, choice, (zoom) => change({ zoom }));
  showFacts(chosen, axes, settings, untick);
}

function showModels(models, model) {
  const absent = model ? [] : [element("option", { value: "", disabled: true }, "–")];
  fill(byId("model"), ...absent, ...models.map(({ name }) => new Option(name, name)));
  if (byId("model").value !== (model?.name ?? "")) byId("model").value = model?.name ?? "";
}

function suggest(entries, most) {
  const alarmsFirst = [...entries].sort((a, b) => b.alarm - a.alarm).map(({ key }) => key);
  const keys = [...new Set([...(choice.keys ?? []), ...alarmsFirst])].slice(0, most);
  adopt({ ...choice, keys: keys.length ? keys : null });
  writeChoice(choice, { replace: true });
}

function adopt(wanted) {
  if (wanted.model !== choice.model) [held, colours] = [new Map(), new Map()];
  choice = wanted;
  // A key that stays keeps its colour.
  const keys = choice.keys ?? [];
  const free = COLOURS.filter((colour) => !keys.some((key) => colours.get(key) === colour));
  colours = new Map(keys.map((key) => [key, colours.get(key) ?? free.shift()]));
  for (const name of ["search", "order"]) {
    if (byId(name).value !== choice[name]) byId(name).value = choice[name];
  }
}

function show(wanted) {
  if (!getSelection().isCollapsed) getSelection().removeAllRanges(); // or else selected text would be kept
  adopt(wanted);
  suggesting = !choice.keys;
  list.tick(colours);
  // With only new keys chosen, the old curves stay until the new ones come.
  if (!held.size || !colours.size || choice.keys.some((key) => held.has(key))) draw();
  refresh();
}

function change(changes, replace = false) {
  writeChoice({ ...choice, ...changes }, { replace });
  show({ ...choice, ...changes });
}

function untick(key) {
  change({ keys: choice.keys.filter((other) => other !== key) });
}

byId("model").onchange = ({ target }) => change({ ...readChoice(""), model: target.value });
byId("order").onchange = ({ target }) => change({ order: target.value });
// A search is one step back, however many letters it has.
byId("search").oninput = ({ target }) => change({ search: target.value }, Boolean(choice.search && target.value));
byId("layers").onchange = ({ target }) => change({ [target.id]: target.checked ?? target.value });
matchMedia("(prefers-color-scheme: dark)").onchange = refresh;
document.addEventListener("visibilitychange", refresh);
addEventListener("hashchange", () => show(readChoice()));
show(readChoice());
