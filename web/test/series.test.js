import assert from "node:assert/strict";
import test from "node:test";

import { missed, steps, stoodOut } from "../static/series.js";

const at = (seconds) => new Date(1000 * seconds).toISOString();

test("a long point is drawn only over the seconds that had figures", () => {
  const points = [{ time: at(0) }, { time: at(600) }];
  const reported = [{ start: at(0), end: at(60) }, { start: at(420), end: at(630) }];
  const { times, rows } = steps({ points, stepSeconds: 600, reported }, 0);
  assert.deepEqual(times, [0, 59.999, 60, 420, 600, 629.999, 630]);
  assert.deepEqual(rows, [points[0], points[0], null, points[0], points[1], points[1], null]);
});

test("a run that is too short to see is widened, and never past the next one", () => {
  const points = [0, 600, 6000].map((seconds) => ({ time: at(seconds) }));
  const reported = [0, 600, 6000].map((seconds) => ({ start: at(seconds), end: at(seconds + 10) }));
  const { times, rows } = steps({ points, stepSeconds: 600, reported }, 1000);
  assert.deepEqual(times, [0, 600, 999.999, 1000, 6000, 6999.999, 7000]);
  assert.deepEqual(rows, [points[0], points[1], points[1], null, points[2], points[2], null]);
});

test("a gap that many hosts share is listed once", () => {
  const [early, late] = [{ start: at(0), end: at(30) }, { start: at(60), end: at(90) }];
  const gaps = [...["", "a", "b"].map((instance) => ({ ...early, instance })), { ...late, instance: "a" }];
  assert.deepEqual(missed({ gaps, missing: [], downtime: [early] }), [
    { ...late, what: "calls may be missed", instances: ["a"] },
    { ...early, what: "dashboard down", instances: [] },
    { ...early, what: "calls may be missed", instances: ["a", "b"] },
  ]);
});

test("the host that stood out for longest comes first, and one that did for a moment is left out", () => {
  const points = [["a", 10], ["b", 10], ["", 10], ["b", 10], ["c", 1]].map(([worstHost, seconds]) => ({ worstHost, seconds }));
  assert.deepEqual(stoodOut(points, "worstHost"), ["b", "a"]);
});
