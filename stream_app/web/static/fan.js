// A quantile regression's levels about its median. A curve's `fan` lists {level, estimate, lower, upper}.

import { element, quiet, table } from "./dom.js";
import { levelName, numberIn, withBand } from "./numbers.js";
import { spanOf } from "./scales.js";

// Each level is filled to the median, so the shade deepens towards the middle.
export function paintFan(pen, { points, estimate: median, fan, colour }) {
  const outer = fan.filter(({ level }) => level !== 0.5);
  const deepest = Math.max(...[true, false].map((above) => outer.filter(({ level }) => level > 0.5 === above).length));
  const opacity = Math.round(40 / Math.sqrt(deepest)).toString(16).padStart(2, "0");
  for (const { estimate, lower, upper } of outer) {
    pen.area(points, median, estimate, colour + opacity);
    // Where too few rows lie beyond a level to close its band, its line is only dotted.
    const closed = (place) => Number.isFinite(lower[place]) && Number.isFinite(upper[place]);
    const joined = (place) => closed(place) && (closed(place - 1) || closed(place + 1));
    pen.line(points, estimate, colour, { width: 1, dash: [2, 3] });
    pen.line(points, estimate.map((value, place) => (joined(place) ? value : null)), colour, { width: 1 });
  }
}

// Where the fan is widest, so that the names stand apart.
export function nameLevels(pen, { points, fan, colour }) {
  const [low, high] = pen.axes[0].range;
  const inView = [...points.keys()].filter((place) => low <= points[place] && points[place] <= high && fan[0].estimate[place] != null);
  const height = (level, place) => pen.place(points[place], level.estimate[place])[1];
  const room = (place) => Math.min(...fan.slice(1).map((level, below) => height(fan[below], place) - height(level, place)));
  const place = inView.reduce((best, each) => (room(each) >= room(best) ? each : best), inView[0]);
  if (place == null) return;
  for (const { level, estimate } of [...fan].reverse()) pen.label(levelName(level), points[place], estimate[place], colour, { centred: true });
}

// A row for each key, read at its entry of `places`, and a column for each level.
export function fanReadings(labels, curves, places) {
  const levels = curves[0].fan.map(({ level }) => level);
  const lately = curves.some(({ recent }) => recent);
  const rows = curves.map(({ fan, recent }, index) => {
    const place = places[index];
    const span = spanOf(fan.flatMap(({ estimate }) => estimate));
    const cells = levels.map((wanted) => {
      const { estimate, lower, upper } = fan.find(({ level }) => level === wanted) ?? {};
      const [value, band] = withBand(estimate?.[place], lower?.[place], upper?.[place], span);
      return [element("b", {}, value), " ", quiet(band)];
    });
    return [labels[index], ...cells, ...(lately ? [numberIn(recent?.[place], span)] : [])];
  });
  const headings = ["Key", ...levels.map(levelName), ...(lately ? ["recent"] : [])];
  return element("div", { className: "scroll levels" }, table(headings, rows));
}
