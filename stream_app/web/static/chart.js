// What lines and heat maps share: two axes, a cursor with its readings, and zooming.
//
// A subclass has `paint(pen)`, `readings()`, and `stops(input)`: the coordinates that can be read.

import { element, fill } from "./dom.js";
import { followKeys, followPointers } from "./gestures.js";
import { Pen } from "./pen.js";
import { Card, axisOptions } from "./plot.js";
import { roundest, shareOf, valueAt } from "./scales.js";

const HELP = "Arrow keys read values, + and - zoom, and 0 shows all.";
const FINEST = 1e-11; // the narrowest range, as a share of its distance from zero

export function nearest(values, wanted) {
  let best = -1;
  values.forEach((value, place) => {
    if (best < 0 || Math.abs(value - wanted) < Math.abs(values[best] - wanted)) best = place;
  });
  return best;
}

export class Chart {
  cursor = null; // [x, y]

  // The first `inputs` of the axes can be zoomed, and `onZoom` is given a range or null for each.
  constructor(parent, heading, axes, inputs, onZoom) {
    Object.assign(this, { axes, inputs, onZoom });
    const zone = axes.find(({ unit }) => unit.zone)?.unit.zone;
    const [x, y] = axes.map(({ unit }, along) => ({ time: unit.kind === "date", range: () => this.#positions(along) }));
    this.card = new Card(parent, heading, {
      series: [{}, { paths: () => null, points: { show: false } }],
      scales: { x, y },
      axes: [0, 1].map((along) => axisOptions(() => this.axes[along], along === 0)),
      hooks: { draw: [(plot) => Pen.within(plot, this.axes, (pen) => this.paint(pen))] },
      ...(zone && { tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), zone) }),
    });
    const button = (text, ariaLabel, onclick) => element("button", { ariaLabel, title: ariaLabel, onclick }, text);
    this.widen = [button("−", "Zoom out", () => this.magnify(0.5)), button("All", "Show all", () => this.reset())];
    this.card.top.append(button("+", "Zoom in", () => this.magnify(2)), ...this.widen);
    this.readout = element("div", { className: "readout" });
    this.card.card.append(this.readout);

    const area = this.card.plot.over;
    Object.assign(area, { tabIndex: 0, role: "application", ariaLabel: `${heading.title}. ${HELP}` });
    area.onfocus = () => (this.readout.ariaLive = "polite");
    area.onblur = () => (this.readout.ariaLive = "off");
    followPointers(area, this, inputs);
    followKeys(area, this);
  }

  draw(axes) {
    this.axes = axes;
    this.widen.forEach((button) => (button.ariaDisabled = !axes.some(({ zoomed }) => zoomed)));
    this.card.plot.setData([0, 1].map((along) => this.#positions(along)));
    fill(this.readout, ...this.readings());
  }

  // The stop nearest to the cursor, or to the middle of the view while there is no cursor in it.
  stop(along) {
    const [axis, stops] = [this.axes[along], this.#stopsInView(along)];
    const share = this.cursor ? shareOf(axis, this.cursor[along]) : NaN;
    return stops[nearest(stops.map((each) => shareOf(axis, each)), share >= -0.01 && share <= 1.01 ? share : 0.5)];
  }

  point(place) {
    this.moveTo(place.map((share, along) => valueAt(this.axes[along], share)));
  }

  step(along, count) {
    const [stops, cursor] = [this.#stopsInView(along), [this.stop(0), this.stop(1)]];
    cursor[along] = stops[Math.min(Math.max(stops.indexOf(cursor[along]) + count, 0), stops.length - 1)];
    this.moveTo(cursor);
  }

  moveTo(cursor) {
    this.cursor = cursor;
    this.card.plot.redraw(false);
    fill(this.readout, ...this.readings());
  }

  // `ranges` are in shares of the present view.
  zoom(ranges) {
    this.onZoom(this.axes.slice(0, this.inputs).map((axis, along) => {
      const [start, end] = ranges[along];
      const slack = (end - start) / 500;
      const [low, high] = [start, end].map((share) => roundest(valueAt(axis, share - slack), valueAt(axis, share + slack)));
      if ((start === 0 && end === 1) || !(high - low > FINEST * Math.abs(high))) return axis.zoomed ? axis.range : null;
      const [least, most] = axis.whole;
      const kept = [Math.max(low, least), Math.min(high, most)];
      return kept[0] < kept[1] && (low > least || high < most) ? kept : null;
    }));
  }

  magnify(factor) {
    this.zoom(this.axes.map((axis, along) => {
      const centre = factor > 1 && along < this.inputs ? shareOf(axis, this.stop(along)) : NaN;
      const start = (Number.isFinite(centre) ? centre : 0.5) * (1 - 1 / factor);
      return [start, start + 1 / factor];
    }));
  }

  reset() {
    this.onZoom([]);
  }

  remove() {
    this.card.remove();
  }

  #positions(along) {
    const { range, scale } = this.axes[along];
    return range.map(scale.to);
  }

  #stopsInView(along) {
    const [low, high] = this.axes[along].range;
    return this.stops(along).filter((value) => low <= value && value <= high);
  }
}
