import assert from "node:assert/strict";
import test from "node:test";

import { Trend } from "../static/trend.js";

function lineOf(times) {
  const trend = new Trend();
  for (const time of times) trend.add({ time, calls: 10, errors: 0 });
  return trend.paths(times.at(-1)).callsLine;
}

test("a silence is a gap in the sparkline", () => {
  assert.equal(lineOf([0, 500, 1000, 1500]).match(/M/g).length, 1);
  assert.equal(lineOf([0, 500, 9000, 9500]).match(/M/g).length, 2);
});

test("only the last minute is kept", () => {
  assert.equal(lineOf([0, 500, 70_000, 70_500]), lineOf([70_000, 70_500]));
});
