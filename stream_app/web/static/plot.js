// A card with a title and a uPlot that fills it.

import { element, quiet } from "./dom.js";
import { roundest, ticks } from "./scales.js";

const BLUR = 1e-12;
export const FONT = "system-ui, sans-serif";
export const themeColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export function styledAxis(more) {
  const line = { stroke: () => themeColour("line"), width: 1 };
  const text = { stroke: () => themeColour("quiet"), font: `12px ${FONT}`, labelFont: `13px ${FONT}`, labelSize: 22 };
  return { ...text, grid: line, ticks: { ...line, size: 4 }, ...more };
}

const widest = (labels) => Math.max(1, ...labels.flatMap((label) => label.split("\n")).map((line) => line.length));
export const labelsWidth = (plot, labels) => 18 + 7 * widest(labels ?? []);
const labelsHeight = (plot, labels) => (labels?.[0]?.includes("\n") ? 44 : 28);

// uPlot's options for an axis of ours. It is given positions on the scale, and labels them as values.
export function axisOptions(current, horizontal) {
  const { name, unit, scale } = current();
  const space = () => {
    const { range: [low, high] } = current();
    if (!horizontal) return unit.kind === "date" ? 44 : 32;
    return unit.kind === "date" ? 90 : Math.max(48, 16 + 7 * unit.write(high, 10 * (high - low)).length);
  };
  const splits = (plot, index, start, end) => {
    const pixels = (horizontal ? plot.bbox.width : plot.bbox.height) / devicePixelRatio;
    return ticks(current().scale, start, end, ((end - start) * space()) / Math.max(pixels, 50)).map(current().scale.to);
  };
  // The way to a stretched position and back blurs the last digits.
  const valueOf = (at, { from }) => (scale.remark ? roundest(from(at - BLUR), from(at + BLUR)) : from(at));
  const remark = unit.zone ?? scale.remark;
  return styledAxis({
    label: remark ? `${name} (${remark})` : name,
    space,
    size: horizontal ? labelsHeight : labelsWidth,
    values: (plot, positions, index, room, step) => positions.map((at) => unit.tick(valueOf(at, current().scale), step)),
    ...(scale.remark && { splits }),
    ...(unit.steps && { incrs: unit.steps }),
  });
}

export class Card {
  constructor(parent, { title, remark, height }, options) {
    const frame = element("div");
    this.top = element("div", { className: "top" }, element("h2", {}, title, quiet(remark ?? "")));
    this.card = element("section", { className: "card" }, this.top, frame);
    parent.append(this.card);
    const size = () => ({ width: Math.max(frame.clientWidth, 100), height });
    const settings = { ...size(), legend: { show: false }, cursor: { show: false }, padding: [10, 22, 0, 0], ...options };
    this.plot = new uPlot(settings, options.series.map(() => []), frame);
    this.observer = new ResizeObserver(() => this.plot.setSize(size()));
    this.observer.observe(frame);
  }

  remove() {
    this.observer.disconnect();
    this.plot.destroy();
    this.card.remove();
  }
}
