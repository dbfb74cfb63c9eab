import assert from "node:assert/strict";
import test from "node:test";

import { Order } from "../static/order.js";
import { intervalsWhere, steps, stoodOut } from "../static/series.js";

const command = (name, errorPercent, openHosts = 0) => ({ name, errorPercent, openHosts, hosts: 2 });
const names = (commands) => commands.map((c) => c.name).join("");

test("the worst come first, and a card near a threshold does not jump about", () => {
  const order = new Order();
  assert.equal(names(order.apply([command("a", 0), command("b", 60), command("c", 0, 1), command("d", 0, 2)], "", 0)), "dcba");
  for (let now = 0; now < 60_000; now += 500) {
    assert.equal(names(order.apply([command("a", 0), command("e", now % 1000 ? 9 : 11)], "", now)), "ea");
  }
  assert.equal(names(order.apply([command("a", 0), command("e", 9)], "", 75_000)), "ae");
});

test("an order by figures changes every five seconds", () => {
  const order = new Order();
  order.apply([command("a", 2), command("b", 1)], "errors", 0);
  assert.equal(names(order.apply([command("a", 1), command("b", 2)], "errors", 4000)), "ab");
  assert.equal(names(order.apply([command("a", 1), command("b", 2)], "errors", 5000)), "ba");
});

const point = (second, more) => ({ time: new Date(1000 * second).toISOString(), seconds: 10, ...more });

test("a stretch without figures is a gap in the charts", () => {
  const { times, rows } = steps({ points: [point(0), point(10), point(50)], stepSeconds: 10 });
  assert.deepEqual(times.filter((_, i) => rows[i] === null), [20, 60]);
});

test("open periods and bad hosts are joined up", () => {
  const points = [point(0, { worstHost: "a" }), point(10, { worstHost: "b" }), point(20, { worstHost: "" }), point(30, { worstHost: "b" })];
  assert.deepEqual(intervalsWhere(points, (p) => p.worstHost), [[0, 20], [30, 40]]);
  assert.deepEqual(stoodOut(points, "worstHost")[0], { host: "b", from: 10, to: 40, seconds: 20 });
});
