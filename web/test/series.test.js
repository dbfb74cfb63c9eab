import assert from "node:assert/strict";
import test from "node:test";

import { steps, stoodOut } from "../static/series.js";

const at = (seconds) => new Date(1000 * seconds).toISOString();

test("a long point is drawn only over the seconds that had figures", () => {
  const points = [{ time: at(0) }, { time: at(600) }];
  const reported = [{ start: at(0), end: at(60) }, { start: at(420), end: at(630) }];
  const { times, rows } = steps({ points, stepSeconds: 600, reported });
  assert.deepEqual(times, [0, 59.999, 60, 420, 600, 629.999, 630]);
  assert.deepEqual(rows, [points[0], points[0], null, points[0], points[1], points[1], null]);
});

test("the host that stood out for longest comes first, and one that did for a moment is left out", () => {
  const points = [["a", 10], ["b", 10], ["", 10], ["b", 10], ["c", 1]].map(([worstHost, seconds]) => ({ worstHost, seconds }));
  assert.deepEqual(stoodOut(points, "worstHost"), ["b", "a"]);
});
