import assert from "node:assert/strict";
import test from "node:test";

import * as format from "../static/format.js";

test("a small figure never rounds to zero, nor a large one to all", () => {
  assert.deepEqual([0, 0.01, 1, 99.99, 100].map(format.percent), ["0%", "<0.1%", "1.0%", "99.9%", "100%"]);
  assert.deepEqual([0, 0.01, 12.34, 1234.5].map(format.rate), ["0.0", "<0.1", "12.3", "1,235"]);
});

test("latency picks its unit, and unknown is not zero", () => {
  assert.deepEqual([null, 0, 0.042, 0.9996, 10, 999.6, 61000].map(format.latency), ["–", "0 ms", "42 µs", "1 ms", "10 ms", "1 s", "61 s"]);
});

test("durations are rounded down", () => {
  assert.deepEqual([-5, 119_999, 120_000, 7_200_000, 172_800_000].map(format.duration), ["0 s", "119 s", "2 min", "2 h", "2 days"]);
});

test("a total keeps every digit", () => {
  assert.equal(format.total(227_431, "call"), "227,431 calls");
});

test("a span repeats the date only if it ends on another day, even today", () => {
  const hasDate = (text) => text.includes(", ");
  const dated = (start, end) => format.span(start.toISOString(), end.toISOString()).split(" to ").map(hasDate);
  assert.deepEqual(dated(new Date(2020, 0, 4, 9), new Date(2020, 0, 4, 10)), [true, false]);
  assert.deepEqual(dated(new Date(2020, 0, 4, 9), new Date()), [true, true]);
});
