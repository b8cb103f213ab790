// Curves of one input, overlaid: each with its band, its recent curve and any flagged range.

import { Card, axis, extent, inside, sideways, upright, widened } from "./plot.js";
import { element, keyName, number, numberBy, quiet, swatch } from "./text.js";

const LAYERS = ["estimate", "lower", "upper", "recent"];

// uPlot wants one x for all series. On the union of the curves' points no line changes shape.
function onto(grid, points, values) {
  const known = points.map((x, place) => [x, values?.[place] ?? null]).sort((a, b) => a[0] - b[0]);
  let next = 0;
  return grid.map((x) => {
    while (next < known.length && known[next][0] < x) next += 1;
    if (known[next]?.[0] === x) return known[next][1];
    if (known[next]?.[1] == null || known[next - 1]?.[1] == null) return null;
    const [[x0, y0], [x1, y1]] = [known[next - 1], known[next]];
    return y0 + ((y1 - y0) * (x - x0)) / (x1 - x0);
  });
}

const union = (curves) => [...new Set(curves.flatMap((curve) => curve.points))].sort((a, b) => a - b);

// A point with gaps on both sides has no line, so it gets a dot.
function lonePoints(plot, series) {
  const values = plot.data[series];
  const alone = (place) => values[place] != null && values[place - 1] == null && values[place + 1] == null;
  return [...values.keys()].filter(alone);
}

export class LineChart {
  // A curve is {key, colour, points, estimate, lower, upper, recent, flagged}.
  constructor(parent, { title, x, y, height }, curves) {
    this.curves = curves;
    this.input = x;
    const hiddenPoints = { show: false };
    const series = curves.flatMap(({ colour }) => [
      { stroke: colour, width: 2, pxAlign: 0, points: { show: false, filter: lonePoints, size: 6, fill: colour } },
      { stroke: "transparent", pxAlign: 0, points: hiddenPoints },
      { stroke: "transparent", pxAlign: 0, points: hiddenPoints },
      { stroke: colour, width: 2, pxAlign: 0, dash: [7, 5], points: hiddenPoints },
    ]);
    this.card = new Card(parent, title, "", height, {
      series: [{}, ...series],
      bands: curves.map(({ colour }, place) => ({ series: [4 * place + 3, 4 * place + 2], fill: `${colour}30` })),
      scales: { x: { time: false }, y: { range: (plot) => this.range(plot) } },
      axes: [axis(x, upright), axis(y, sideways)],
      cursor: { y: false, points: { size: (plot, index) => (index % 4 === 1 ? 8 : 0), width: 0 } },
      hooks: { drawAxes: [(plot) => this.shade(plot)], setCursor: [(plot) => this.read(plot)] },
    });
  }

  show(curves) {
    const { plot } = this.card;
    const { min, max } = plot.scales.x;
    const zoomed = plot.data[0].length > 1 && (min > plot.data[0][0] || max < plot.data[0].at(-1));
    const grid = union(curves);
    this.curves = curves;
    const columns = curves.flatMap((curve) => LAYERS.map((layer) => onto(grid, curve.points, curve[layer])));
    plot.batch(() => {
      plot.setData([grid, ...columns]);
      if (zoomed) plot.setScale("x", { min, max });
    });
    this.read(plot);
  }

  // Bands flare where data is thin. They may leave the chart rather than flatten the curves.
  range(plot) {
    const [first, last] = plot.series[0].idxs ?? [0, -1];
    const visible = plot.data.slice(1).map((values) => values.slice(first, last + 1));
    const all = extent(visible.flat());
    const lines = extent(visible.filter((_, index) => index % 4 === 0).flat());
    const middle = (lines[0] + lines[1]) / 2;
    const widths = visible.flatMap((upper, index) =>
      index % 4 === 2 ? upper.map((value, place) => value - visible[index - 1][place]).filter((w) => w > 0) : []);
    const typical = widths.sort((a, b) => a - b)[widths.length >> 1] ?? 0;
    const reach = Math.max(lines[1] - lines[0], 2 * typical);
    return widened([Math.max(all[0], middle - reach), Math.min(all[1], middle + reach)], 0.05);
  }

  shade(plot) {
    inside(plot, (context, left) => {
      for (const { flagged, colour } of this.curves.filter((curve) => curve.flagged)) {
        const [start, width] = [left(flagged.low), Math.max(left(flagged.high) - left(flagged.low), 2)];
        context.fillStyle = `${colour}16`;
        context.fillRect(start, plot.bbox.top, width, plot.bbox.height);
        context.fillStyle = colour;
        context.fillRect(start, plot.bbox.top, width, 3 * devicePixelRatio);
      }
    });
  }

  read(plot) {
    const [place, grid] = [plot.cursor.idx, plot.data[0]];
    const readings = this.curves.map(({ key, colour }, index) => {
      const entry = element("span", {}, swatch(colour), keyName(key));
      const [estimate, lower, upper, recent] = LAYERS.map((_, layer) => plot.data[4 * index + layer + 1][place]);
      if (estimate != null) entry.append(" ", element("b", {}, number(estimate)));
      if (lower != null) entry.append(quiet(` ${number(lower)} to ${number(upper)}`));
      if (recent != null) entry.append(quiet(`, recent ${number(recent)}`));
      return entry;
    });
    const at = grid[place] == null ? [] : [quiet(`${this.input} ${numberBy(grid[place], (grid.at(-1) - grid[0]) / 10)}`)];
    this.card?.readout.replaceChildren(...readings, ...at);
  }

  remove() {
    this.card.remove();
  }
}

export class HistoryChart {
  // A curve is {colour, points, estimate}: counts of observations, and the CMSE at each.
  constructor(parent, basis, curves) {
    const logarithmic = (values) => ({
      distr: 3,
      time: false,
      range: (plot) => {
        const [low, high] = extent(values(plot.data));
        const margin = Math.max((high / low) ** 0.05, 1.05);
        return low > 0 ? [low / margin, high * margin] : [1, 10];
      },
    });
    const ticks = {
      splits: (plot, index, low, high) =>
        [1, 3, 5, 7].map((step) => Number((low * (high / low) ** (step / 8)).toPrecision(high > 3 * low ? 2 : 3))),
      filter: (plot, splits) => splits,
      values: (plot, splits) => splits.map((tick) => number(tick, 3)),
    };
    this.card = new Card(parent, "CMSE", `${basis}, since this page opened`, 190, {
      series: [{}, ...curves.map(({ colour }) => ({ stroke: colour, width: 2, spanGaps: true, points: { fill: colour, size: 6 } }))],
      scales: { x: logarithmic((data) => data[0]), y: logarithmic((data) => data.slice(1).flat()) },
      axes: [axis("observations (both axes logarithmic)", { ...ticks, size: 28 }), axis(null, { ...ticks, ...sideways })],
      cursor: { show: false },
    });
    this.card.readout.remove();
  }

  show(curves) {
    const grid = union(curves);
    const columns = curves.map(({ points, estimate }) => {
      const known = new Map(points.map((n, place) => [n, estimate[place]]));
      return grid.map((n) => known.get(n) ?? null);
    });
    this.card.plot.setData([grid, ...columns]);
  }

  remove() {
    this.card.remove();
  }
}
