// All that the user has chosen, in the address's fragment: it can be shared, and Back undoes a step.

const TEXTS = { model: "", search: "", order: "key", level: "" };
const SWITCHES = ["bands", "recent", "stretch"]; // on, unless the address says `off`
const ORDERS = ["key", "n", "cmse", "drift"];
export const MOST_KEYS = 8;

// `keys` is null until some are chosen. `zoom` has a range, or null, for each input.
export function readChoice(fragment = location.hash.slice(1)) {
  const given = new URLSearchParams(fragment);
  const keys = [...new Set(given.getAll("key"))].slice(0, MOST_KEYS);
  return {
    ...Object.fromEntries(Object.entries(TEXTS).map(([name, usual]) => [name, given.get(name) ?? usual])),
    ...Object.fromEntries(SWITCHES.map((name) => [name, given.get(name) !== "off"])),
    order: ORDERS.find((each) => each === given.get("order")) ?? TEXTS.order,
    keys: keys.length || given.get("keys") === "none" ? keys : null,
    zoom: given.getAll("zoom").map(readRange),
  };
}

function readRange(text) {
  const ends = text.split("_").map(parseFloat);
  return ends.length === 2 && ends.every(Number.isFinite) && ends[0] < ends[1] ? ends : null;
}

export function writeChoice(choice, { replace }) {
  const fragment = `#${new URLSearchParams([
    ...Object.keys(TEXTS).filter((name) => choice[name] !== TEXTS[name]).map((name) => [name, choice[name]]),
    ...(choice.keys?.length === 0 ? [["keys", "none"]] : (choice.keys ?? []).map((key) => ["key", key])),
    ...(choice.zoom.some(Boolean) ? choice.zoom.map((range) => ["zoom", range?.join("_") ?? ""]) : []),
    ...SWITCHES.filter((name) => !choice[name]).map((name) => [name, "off"]),
  ])}`;
  if (fragment !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", fragment);
}
