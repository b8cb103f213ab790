// Numbers as text.

export const whole = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (level) => `${Number((100 * level).toPrecision(12))}%`;
export const levelName = (level) => (Number(level) === 0.5 ? "median" : percent(level));

export function number(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-4 || size >= 1e12) return Number(value.toPrecision(digits)).toExponential();
  const precision = size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return value.toLocaleString("en", { ...precision, useGrouping: size >= 1e4 }); // a year has no comma
}

// Enough digits to place a value within `span`, however far from zero that lies.
export function numberIn(value, span) {
  const digits = Math.ceil(Math.log10(Math.abs(value / span))) + 3;
  return number(value, Number.isFinite(digits) ? Math.min(Math.max(digits, 4), 15) : 4);
}

// An estimate and its band, with enough digits to tell the three apart. An open end is infinite.
export function withBand(value, lower, upper, span) {
  const write = (each) => numberIn(each, Math.min(span || Infinity, 10 * (upper - lower) || Infinity));
  const [below, above] = [Number.isFinite(lower), Number.isFinite(upper)];
  if (value == null || lower == null) return [write(value), ""];
  if (below && above) return [write(value), `${write(lower)} to ${write(upper)}`];
  if (below || above) return [write(value), below ? `${write(lower)} or more` : `${write(upper)} or less`];
  return [write(value), "too few rows"];
}

export function ago(seconds) {
  const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([each]) => seconds >= 2 * each) ?? [1, "second"];
  return seconds < 2 ? "just now" : `${counted(Math.floor(seconds / size), unit)} ago`;
}
