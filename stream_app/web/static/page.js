// What is chosen, and the polling that keeps it fresh. The address's fragment holds the choice.

import { redraw, showCurves } from "./curves.js";
import { byId, counted, element, keyName, quiet, whole } from "./text.js";

const COLOURS = ["#2f7ae5", "#e8802a", "#1fa67a", "#d6459b", "#8d63e0", "#b79a12", "#1fa3c4", "#8a7466"];
const PAGE_SIZE = 50;
const POLL_MILLISECONDS = 1000;
const TIMEOUT_MILLISECONDS = 15000;

const view = {
  model: null,
  colours: new Map(), // of the chosen keys
  untouched: true, // until the user chooses, a few keys are picked for them
  pages: [""], // the `after` of each page so far
  next: null,
  snapshots: new Map(),
};
let round = 0; // answers to an earlier round are dropped
let timer;

async function get(path, parameters = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, {
    // A header holds bytes, and the worker compares them with its token's UTF-8.
    headers: token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : {},
    signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS),
  });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}

async function refresh() {
  clearTimeout(timer);
  const [mine, started] = [++round, performance.now()];
  const current = async (request) => {
    const answer = await request;
    if (mine !== round) throw new Error("superseded");
    return answer;
  };
  try {
    if (!document.hidden) report("Live", await load(current));
  } catch (error) {
    if (mine !== round) return;
    if (error.status === 401) return askForToken();
    report("Offline", [error.status ? error.message : `The worker does not answer (${error.message}). Trying again.`]);
  }
  // A slow worker is asked less often.
  timer = setTimeout(refresh, Math.max(POLL_MILLISECONDS, 5 * Math.min(performance.now() - started, 1000)));
}

async function load(current) {
  const { models, missing_shards: missing } = await current(get("models"));
  const problems = missing.length ? [`No worker answers for ${counted(missing.length, "shard")}, so some keys are left out.`] : [];
  const model = models.find(({ name }) => name === view.model) ?? models[0];
  if (!model) return [...problems, "The worker has no models yet."];
  if (model.name !== view.model) choose(model.name, []);
  showModels(models, model);

  const filters = { search: byId("search").value, order: byId("order").value };
  const page = await current(get(`models/${model.name}/keys`, { ...filters, limit: PAGE_SIZE, after: view.pages.at(-1) }));
  if (view.untouched) {
    const alarmsFirst = [...page.keys].sort((a, b) => b.alarm - a.alarm);
    setKeys(alarmsFirst.slice(0, model.inputs.length === 1 ? 3 : 1).map(({ key }) => key));
  }
  showKeys(page);

  const [keys, earlier] = [[...view.colours.keys()], view.snapshots];
  const unchanged = (key) => page.keys.some((entry) => entry.key === key && entry.n === earlier.get(key)?.n);
  const latest = (key) => (unchanged(key) ? earlier.get(key) : get(`models/${model.name}/snapshot`, { key }));
  const answers = await current(Promise.allSettled(keys.map(latest)));
  view.snapshots = new Map();
  answers.forEach(({ value, reason }, place) => {
    const snapshot = value ?? (reason.status === 404 ? null : earlier.get(keys[place]));
    if (snapshot) view.snapshots.set(keys[place], snapshot);
    if (reason) problems.push(reason.status === 404 ? reason.message : `${keyName(keys[place])} is not up to date. ${reason.message}`);
  });
  showChosen();
  byId("empty").textContent = model.keys ? "Choose a key from the list." : "No observations yet. Curves appear here as they arrive.";
  return problems;
}

function showChosen() {
  const present = [...view.colours].filter(([key]) => view.snapshots.has(key));
  byId("empty").hidden = present.length > 0;
  showCurves(present.map(([key, colour]) => ({ snapshot: view.snapshots.get(key), colour })));
}

function report(state, problems) {
  const text = state === "Live" && problems.length ? "Partly live" : state;
  if (byId("status").textContent !== text) byId("status").textContent = text;
  byId("status").className = text === "Live" ? "live" : "";
  byId("notice").hidden = !problems.length;
  byId("notice").textContent = problems.join(" ");
}

function showModels(models, model) {
  const [menu, names] = [byId("model"), models.map(({ name }) => name)];
  if (String(names) !== String([...menu.options].map(({ value }) => value))) {
    menu.replaceChildren(...names.map((name) => new Option(name, name)));
  }
  if (menu.value !== model.name) menu.value = model.name;
  const totals = [model.estimator, counted(model.keys, "key"), counted(model.observations, "observation")];
  const alarms = model.alarms ? [element("span", { className: "badge" }, `${whole(model.alarms)} drifting`)] : [];
  byId("totals").replaceChildren(`${totals.join(" · ")} `, ...alarms);
}

// Rows are kept between polls, so that a click or the keyboard's focus is never lost.
function showKeys({ keys, total, next }) {
  const list = byId("keys");
  const rows = new Map([...list.children].map((row) => [row.key, row]));
  keys.forEach(({ key, n, alarm }, place) => {
    const row = rows.get(key) ?? keyRow(key);
    const [box, , badge, count] = row.children;
    box.checked = view.colours.has(key);
    box.disabled = !box.checked && view.colours.size === COLOURS.length;
    box.style.accentColor = view.colours.get(key) ?? "";
    badge.hidden = !alarm;
    count.textContent = whole(n);
    if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
  });
  while (list.children.length > keys.length) list.lastChild.remove();
  const before = (view.pages.length - 1) * PAGE_SIZE;
  byId("count").textContent = keys.length ? `${whole(before + 1)}–${whole(before + keys.length)} of ${whole(total)}` : "No keys";
  view.next = next;
  byId("next").disabled = !next;
  byId("previous").disabled = !before;
}

function keyRow(key) {
  const name = keyName(key);
  const toggle = ({ target }) => {
    const others = [...view.colours.keys()].filter((other) => other !== key);
    pick(target.checked ? [...others, key] : others);
  };
  return element("li", { key },
    element("input", { type: "checkbox", ariaLabel: `Overlay ${name}`, onchange: toggle }),
    element("button", { title: name, onclick: () => pick([key]) }, name),
    element("span", { className: "badge" }, "drift"),
    quiet());
}

// A key that stays keeps its colour.
function setKeys(keys) {
  const kept = new Map([...view.colours].filter(([key]) => keys.includes(key)));
  const free = COLOURS.filter((colour) => ![...kept.values()].includes(colour));
  view.colours = new Map([...new Set(keys)].slice(0, COLOURS.length).map((key) => [key, kept.get(key) ?? free.shift()]));
}

function choose(model, keys) {
  Object.assign(view, { model, untouched: !keys.length, pages: [""], next: null, snapshots: new Map() });
  setKeys(keys);
}

function pick(keys) {
  setKeys(keys);
  view.untouched = false;
  keepInAddress(keys);
  refresh();
}

function keepInAddress(keys) {
  history.replaceState(null, "", `#${new URLSearchParams([["model", view.model], ...keys.map((key) => ["key", key])])}`);
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  choose(wanted.get("model"), wanted.getAll("key"));
  refresh();
}

function turnTo(pages) {
  Object.assign(view, { pages, next: null, untouched: view.untouched && !view.colours.size });
  refresh();
}

function askForToken() {
  if (sessionStorage.getItem("token")) byId("login-hint").textContent = "That token was refused. Try again.";
  sessionStorage.removeItem("token");
  [byId("login").hidden, byId("view").hidden] = [false, true];
  report("Locked", []);
  byId("token").focus();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value);
  event.target.reset();
  [byId("login").hidden, byId("view").hidden] = [true, false];
  refresh();
};
byId("model").onchange = ({ target }) => {
  choose(target.value, []);
  keepInAddress([]);
  refresh();
};
byId("search").oninput = byId("order").onchange = () => turnTo([""]);
byId("next").onclick = () => view.next && turnTo([...view.pages, view.next]);
byId("previous").onclick = () => view.pages.length > 1 && turnTo(view.pages.slice(0, -1));
byId("layers").onchange = showChosen;
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
addEventListener("hashchange", followAddress);
followAddress();
