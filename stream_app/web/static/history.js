// Each key's CMSE against its count of observations, since the page opened.

import { number } from "./numbers.js";
import { Card, labelsWidth, styledAxis } from "./plot.js";
import { ascending, extent, ticks } from "./scales.js";

const MOST_POINTS = 500;
const MOST_KEYS = 100;
const LOGARITHM = { to: Math.log, from: Math.exp };

const histories = new Map(); // by model and key, the least recently shown first

// A key's CMSE by count. A count that has fallen belongs to a key that began again.
function remember({ model, key, n, cmse }) {
  const name = `${model}/${key}`;
  let seen = histories.get(name) ?? [];
  seen = seen.at(-1)?.[0] > n ? [] : seen.filter(([earlier]) => earlier < n);
  if (seen.length >= MOST_POINTS) seen = seen.filter((_, place) => place % 2 === 0);
  if (cmse > 0) seen.push([n, cmse]);
  histories.delete(name);
  histories.set(name, seen);
  if (histories.size > MOST_KEYS) histories.delete(histories.keys().next().value);
  return new Map(seen);
}

const logarithmic = (values) => ({
  distr: 3,
  time: false,
  range: (plot) => {
    const [low, high] = extent(values(plot.data));
    const margin = Math.max((high / low) ** 0.05, 1.05);
    return low > 0 ? [low / margin, high * margin] : [1, 10];
  },
});

const ROUND_TICKS = {
  splits: (plot, index, low, high) => ticks(LOGARITHM, Math.log(low), Math.log(high), Math.log(high / low) / 4),
  filter: (plot, splits) => splits,
  values: (plot, splits) => splits.map((tick) => number(tick, 12)),
};

export class HistoryChart extends Card {
  constructor(parent, chosen) {
    const remark = `${chosen[0].snapshot.cmse_basis}, since this page opened`;
    super(parent, { title: "Mean error so far (CMSE)", remark, height: 190 }, {
      series: [{}, ...chosen.map(({ colour }) => ({ stroke: colour, width: 2, spanGaps: true, points: { fill: colour, size: 6 } }))],
      scales: { x: logarithmic((data) => data[0]), y: logarithmic((data) => data.slice(1).flat()) },
      axes: [styledAxis({ ...ROUND_TICKS, label: "observations (log scales)", size: 28 }), styledAxis({ ...ROUND_TICKS, size: labelsWidth })],
    });
  }

  show(chosen) {
    const seen = chosen.map(({ snapshot }) => remember(snapshot));
    const counts = ascending(seen.flatMap((each) => [...each.keys()]));
    this.plot.setData([counts, ...seen.map((each) => counts.map((n) => each.get(n) ?? null))]);
  }
}
