// Keeps the page connected to the server, for ever.

/** @import { Fleet, State } from "./types.js" */

const FIRST_RETRY_MS = 250;
const MAX_RETRY_MS = 3_000;
// When the network dies, the socket is not closed. The server sends twice a second, so a silence this long means that it is gone.
const SILENCE_MS = 4_000;

/**
 * @typedef {object} Listener
 * @property {(state: State) => void} onState for a cluster that only history knows, the state has no commands
 * @property {(fleet: Fleet) => void} onNoCluster the server answers, but lacks the cluster
 * @property {() => void} onDisconnect
 */

/**
 * @param {string} wanted the cluster, or empty for the default or else the first
 * @param {Listener} listener
 */
export async function stayConnected(wanted, listener) {
  let retryMs = FIRST_RETRY_MS;
  for (;;) {
    // A browser does not say why a WebSocket was refused, so the clusters are asked for first.
    const fleet = await fetchFleet();
    const past = fleet?.pastClusters ?? [];
    const live = choose(fleet?.clusters.map(({ name }) => name) ?? [], wanted);
    const cluster = past.includes(wanted) ? wanted : live || choose(past, wanted);
    if (fleet && !cluster) {
      listener.onNoCluster(fleet);
    } else if (fleet && past.includes(cluster)) {
      wanted = cluster;
      listener.onState({ ...fleet, cluster, time: new Date().toISOString(), commands: [], pools: [], collapsers: [] });
    } else {
      wanted = cluster || wanted;
      const gotMessage = fleet && (await follow(cluster, listener));
      if (gotMessage) retryMs = FIRST_RETRY_MS;
      listener.onDisconnect();
    }
    await new Promise((resolve) => setTimeout(resolve, retryMs * (0.5 + Math.random() / 2)));
    retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
  }
}

/**
 * Returns the name that is wanted, or else is the default or the first. It is empty if there is none.
 * @param {string[]} names
 * @param {string} wanted
 */
function choose(names, wanted) {
  const alike = (/** @type {string} */ name) => name.toLowerCase() === (wanted || "default").toLowerCase();
  return names.find((name) => name === wanted) ?? names.find(alike) ?? (wanted ? "" : (names[0] ?? ""));
}

/** @returns {Promise<Fleet | null>} */
async function fetchFleet() {
  try {
    const response = await fetch(new URL("api/v1/clusters", location.origin + location.pathname), { signal: AbortSignal.timeout(SILENCE_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/**
 * Resolves when the socket has ended, with whether it ever brought a message.
 * @param {string} cluster
 * @param {Listener} listener
 * @returns {Promise<boolean>}
 */
function follow(cluster, listener) {
  const url = new URL(`ws?${new URLSearchParams({ cluster })}`, location.origin + location.pathname);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url);
  return new Promise((resolve) => {
    let gotMessage = false;
    let watchdog = setTimeout(end, SILENCE_MS);
    function end() {
      clearTimeout(watchdog);
      socket.onmessage = socket.onclose = null;
      socket.close();
      resolve(gotMessage);
    }
    socket.onclose = end;
    socket.onmessage = (event) => {
      gotMessage = true;
      clearTimeout(watchdog);
      watchdog = setTimeout(end, SILENCE_MS);
      listener.onState(JSON.parse(event.data));
    };
  });
}
