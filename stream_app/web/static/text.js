// Elements and numbers as text. Keys and field names only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const quiet = (...children) => element("span", { className: "quiet" }, ...children);

export function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

export function tableParts(headings, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return [element("thead", {}, line("th", headings)), element("tbody", {}, ...rows.map((row) => line("td", row)))];
}

export const keyName = (key) => (key === "" ? "(no key)" : key);
export const whole = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function number(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e12)) return Number(value.toPrecision(digits)).toExponential();
  if (size >= 10 ** digits) return whole(Math.round(value));
  return value.toLocaleString("en", { maximumSignificantDigits: digits });
}

// Enough digits to tell apart values that are `step` apart, however far from zero they lie.
export function numberBy(value, step) {
  const digits = Math.ceil(Math.log10(Math.abs(value / step))) + 2;
  return number(value, Number.isFinite(digits) ? Math.min(Math.max(digits, 3), 15) : 4);
}
