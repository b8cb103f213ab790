// The chosen keys' snapshots, asked for again only when they may have changed.
//
// What is held of a key is {snapshot, stamp, finer, error}. `finer` is its curve at other points.

import { get, isRefused } from "./api.js";
import { finerPoints, inputAxes } from "./inputs.js";

// The keys and axes that `finer` was asked for.
export const viewOf = ({ keys, zoom, stretch }) => JSON.stringify([keys, zoom, stretch]);

// `listed` are entries of the list of keys, and `earlier` is the last result for this model.
export async function fetchSnapshots(model, choice, listed, earlier) {
  const ask = (key, points = []) => get(`models/${model.name}/snapshot`, [["key", key], ...points.map((at) => ["at", at])]);

  async function latest(key) {
    const [before, entry] = [earlier.get(key), listed.find((each) => each.key === key)];
    const stamp = entry && JSON.stringify([entry, model.settings]);
    if (stamp && stamp === before?.stamp) return { ...before };
    try {
      const snapshot = await ask(key);
      return { snapshot, stamp, finer: JSON.stringify(snapshot) === JSON.stringify(before?.snapshot) ? before.finer : null };
    } catch (error) {
      if (isRefused(error)) throw error;
      return error.status === 404 ? { error } : { ...before, stamp: null, error };
    }
  }

  // If this fails, the snapshot's own points are drawn.
  async function refine(held, points) {
    const [view, asked] = [viewOf(choice), String(points)];
    if (held.finer?.asked === asked) return { ...held.finer, view };
    return ask(held.snapshot.key, points).then((snapshot) => ({ view, asked, snapshot }), () => null);
  }

  const found = new Map(await Promise.all((choice.keys ?? []).map(async (key) => [key, await latest(key)])));
  const present = [...found.values()].filter(({ snapshot }) => snapshot?.points.length);
  const snapshots = present.map(({ snapshot }) => snapshot);
  const points = present.length && finerPoints(snapshots, inputAxes(snapshots, model.settings, choice));
  await Promise.all(present.map(async (held) => (held.finer = points ? await refine(held, points) : null)));
  return found;
}
