// Where a value lies along an axis: in proportion, or stretched so that a body and a long tail both show.
//
// A scale has `to(value)`, a position, its inverse `from`, and `slope(value)`, the derivative of `to`.

const CROWDED = 0.05; // a body that takes less of the range than this is stretched

export const proportional = (unit = 1) => ({ to: (value) => value / unit, from: (at) => at * unit, slope: () => 1 });

// Linear within `unit` of the centre, and logarithmic beyond.
const stretched = (centre, unit) => ({
  remark: centre === 0 ? "log scale" : "stretched scale",
  to: (value) => Math.asinh((value - centre) / unit),
  from: (at) => centre + unit * Math.sinh(at),
  slope: (value) => 1 / Math.hypot(unit, value - centre),
});

// `bodies` are the ranges that hold the middle half of each curve's values.
export function scaleFor([low, high], bodies) {
  const crowded = ([start, end]) => start < end && end - start < CROWDED * (high - low);
  const nearZero = ([start, end]) => Math.abs(start) <= 5 * (end - start) && low >= -Math.max(end - start, high / 50);
  const units = bodies.filter(crowded).filter(nearZero).map(([start, end]) => Math.max(start / 2, (end - start) / 8));
  if (units.length) return stretched(0, Math.min(...units));
  const [start, end] = extent(bodies.flat());
  return crowded([start, end]) ? stretched((start + end) / 2, (end - start) / 2) : proportional();
}

export const ascending = (values) => [...new Set(values)].sort((a, b) => a - b);

export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 1];
}

export function spanOf(values) {
  const [low, high] = extent(values);
  return high - low;
}

export function quantile(values, level) {
  const sorted = values.filter(Number.isFinite).sort((a, b) => a - b);
  return sorted[Math.floor(level * sorted.length)];
}

export function widened([low, high], share) {
  const margin = (high - low) * share || Math.abs(low) * 0.1 || 1;
  return [low - margin, high + margin];
}

// The value at a share of the way along an axis, and the reverse.
export function valueAt({ scale, range }, share) {
  const [start, end] = range.map(scale.to);
  return scale.from(start + share * (end - start));
}

export function shareOf({ scale, range }, value) {
  const [start, end] = range.map(scale.to);
  return (scale.to(value) - start) / (end - start);
}

// The number with the fewest digits in a range.
export function roundest(low, high) {
  if (low <= 0 && high >= 0) return 0;
  if (high < 0) return -roundest(-high, -low);
  const largest = 10 ** Math.floor(Math.log10(high));
  if (largest >= low) return Number(largest.toPrecision(1));
  for (let power = largest; power > largest * 1e-14; power /= 10) {
    const found = [5, 2, 1].map((each) => Math.ceil(low / (each * power)) * each * power).find((each) => each <= high);
    if (found) return Number(found.toPrecision(15));
  }
  return low;
}

// Round values between two positions, no closer than `gap`.
export function ticks(scale, start, end, gap) {
  if (!(start < end && gap > 0)) return [];
  const value = roundest(scale.from(start), scale.from(end));
  const at = Math.min(Math.max(scale.to(value), start), end);
  return [...ticks(scale, start, at - gap, gap), value, ...ticks(scale, at + gap, end, gap)];
}
