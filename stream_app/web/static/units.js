// How the values of a field are written: as numbers, hours of the day, or dates.
//
// A unit has `write(value, span)`, precise enough for a value within `span`, and `tick(value, step)`.

import { number, numberIn } from "./numbers.js";

const DAY = 86400;
const [YEAR_1973, YEAR_2000, YEAR_2100] = [1e8, 9.46e8, 4.1e9];
const TIME_NAME = /time|date|stamp|epoch|(^|[._])(at|ts|t)$/i;
const AMOUNT_NAME = /byte|size|mem|heap|count|total|amount|price|revenue|freq|hz|id$/i;

export const PLAIN = { kind: "number", write: numberIn, tick: (value) => number(value, 14) };

const HOURS = {
  kind: "hour",
  steps: [...[1, 5, 15, 30, 60, 120, 300, 600, 900, 1800].map((seconds) => seconds / 3600), 1, 2, 3, 6, 12, 24],
  write: (value, span) => clock(value, span < 1),
  tick: (value, step) => clock(value, step < 1 / 61),
};

function clock(hours, withSeconds) {
  const seconds = withSeconds ? Math.round(hours * 3600) : 60 * Math.round(hours * 60);
  const text = new Date(1000 * seconds).toISOString().slice(11, withSeconds ? 19 : 16);
  return seconds === DAY ? text.replace("00", "24") : text;
}

// Swedish dates are ISO 8601's: 2013-06-26 14:05:00.
export const moment = (seconds, timeZone) => new Date(1000 * seconds).toLocaleString("sv", { timeZone });

function dates(perSecond, zone) {
  const text = (value) => moment(value / perSecond, zone);
  return {
    kind: "date",
    perSecond,
    zone,
    write: (value, span) => text(value).slice(0, span / perSecond > 200 * DAY ? 10 : span / perSecond > 7200 ? 16 : 19),
    tick(value, seconds) {
      if (seconds >= DAY) return text(value).slice(0, seconds >= 365 * DAY ? 4 : seconds >= 28 * DAY ? 7 : 10);
      const [day, time] = text(value).split(" ");
      return `${time.slice(0, seconds < 60 ? 8 : 5)}\n${day}`;
    },
  };
}

// Estimators see only numbers, so a date is known by its size and its name. An epoch time between
// 2000 and next year needs no name, but memory and money can be as large.
export function unitOf(name, [low, high], { time, timezone = "UTC" }) {
  if (/^hour\(.+\)$/.test(name)) return HOURS;
  const perSecond = [1, 1e3, 1e6, 1e9].find((each) => high / each < YEAR_2100);
  const [first, last] = [low / perSecond, high / perSecond];
  const named = first > YEAR_1973 && (name === time || TIME_NAME.test(name));
  const likely = first > YEAR_2000 && last < Date.now() / 1000 + 366 * DAY && !AMOUNT_NAME.test(name);
  return named || likely ? dates(perSecond, timezone) : PLAIN;
}
