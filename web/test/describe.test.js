import assert from "node:assert/strict";
import test from "node:test";

import { circuit, setting } from "../static/describe.js";

test("a circuit that is only observed says that it would have opened", () => {
  const command = { hosts: 3, openHosts: 0, halfOpenHosts: 0, wouldOpenHosts: 2 };
  assert.deepEqual(circuit(command), { level: "warn", text: "would have opened on 2 of 3 hosts" });
  assert.equal(circuit({ ...command, openHosts: 1 }).text, "open on 1 of 3 hosts");
  assert.equal(circuit({ ...command, wouldOpenHosts: 0 }).text, "closed");
});

test("settings read in their own units", () => {
  const read = (name, value) => setting({ name, min: value, max: value }).value;
  assert.deepEqual([read("observeOnly", 1), read("slowCallThreshold", 50), read("slowCallDurationMs", 0), read("probes", 3)], ["yes", "50%", "none", "3"]);
});
