// Which circuit opened or closed, on which host and when.

import { badge, byId, create, link, setList, setMessage, setText, styled } from "./dom.js";
import * as format from "./format.js";
import { clusterURL, poll } from "./poll.js";
import { fixedRange, showRange } from "./range.js";
import { commandURL, param, urlWith } from "./route.js";

/** @import { Answer } from "./poll.js" */
/** @import { Transition, Transitions, View } from "./types.js" */

const AROUND_MS = 5 * 60_000;
const REASONS = { left: "the host left", restarted: "the host restarted", gap: "its reports were missed", silent: "the host fell silent" };

/**
 * @param {Element} body
 * @param {Transition[]} transitions
 * @param {boolean} withCommand
 */
export function showTransitions(body, transitions, withCommand) {
  setList(body, transitions, ({ time, open, command, instance, reason }) => {
    const at = Date.parse(time);
    const around = commandURL(command, fixedRange(at - AROUND_MS, at + AROUND_MS));
    const ending = reason ? { level: "warn", text: `ended: ${REASONS[reason]}` } : { level: "good", text: "closed" };
    return create(
      "tr",
      Object.assign(styled("td", "when", format.time(time)), { title: time }),
      create("td", badge(open ? { level: "bad", text: reason ? "still open" : "opened" } : ending)),
      ...(withCommand ? [styled("td", "name", link(around, false, command))] : []),
      Object.assign(styled("td", "name", format.host(instance)), { title: instance }),
    );
  });
}

/** @type {View} */
export const timeline = {
  enter(signal) {
    const query = { ...showRange(byId("timeline-ranges"), "24h"), cursor: param("cursor") };
    poll(clusterURL("transitions", query), 1000, signal, (/** @type {Answer<Transitions>} */ { reply, error }) => {
      const none = "No circuit opened or closed in this range while the dashboard was running. Try a longer one.";
      setMessage("no-transitions", reply ? (reply.transitions.length ? "" : none) : `Cannot read the timeline: ${error}`);
      setText(byId("timeline-note"), reply?.more && !query.cursor ? `The newest ${format.count(reply.transitions.length)}` : "");
      const pages = [query.cursor && ["Newest", urlWith({ cursor: null })], reply?.more && ["Older", urlWith({ cursor: reply.next })]];
      setList(byId("timeline-pages"), pages.filter(Array.isArray), ([label, href]) => link(href, false, label));
      showTransitions(byId("transitions"), reply?.transitions ?? [], true);
      byId("transitions").closest(".panel")?.toggleAttribute("hidden", !reply?.transitions.length);
    });
  },
};
