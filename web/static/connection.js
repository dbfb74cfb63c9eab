// Keeps the page connected to the server, for ever.

/** @import { Fleet, State } from "./types.js" */

const FIRST_RETRY_MS = 250;
const MAX_RETRY_MS = 3_000;
// A dead network closes no socket. The server sends twice a second, so silence gives it away.
const SILENCE_MS = 4_000;

/**
 * @typedef {object} Listener
 * @property {(state: State) => void} onState
 * @property {(fleet: Fleet) => void} onNoCluster the server answers, but lacks the cluster
 * @property {() => void} onCutOff
 */

/**
 * @param {string} wanted the cluster, or empty for the default or else the first
 * @param {Listener} listener
 */
export async function stayConnected(wanted, listener) {
  for (let retryMs = FIRST_RETRY_MS; ; retryMs = Math.min(2 * retryMs, MAX_RETRY_MS)) {
    // A browser does not say why a WebSocket was refused, so the clusters are asked for first.
    const fleet = await fetchFleet();
    const names = fleet?.clusters.map((cluster) => cluster.name) ?? [];
    const cluster = names.find((name) => name === wanted) ?? names.find((name) => name.toLowerCase() === (wanted || "default").toLowerCase()) ?? (wanted ? "" : names[0]);
    if (fleet && !cluster) {
      listener.onNoCluster(fleet);
    } else {
      wanted = cluster || wanted;
      if (fleet && (await follow(cluster, listener))) retryMs = FIRST_RETRY_MS;
      listener.onCutOff();
    }
    await new Promise((resolve) => setTimeout(resolve, retryMs * (0.5 + Math.random() / 2)));
  }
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
    let heard = false;
    let watchdog = setTimeout(end, SILENCE_MS);
    function end() {
      clearTimeout(watchdog);
      socket.onmessage = socket.onclose = null;
      socket.close();
      resolve(heard);
    }
    socket.onclose = end;
    socket.onmessage = (event) => {
      heard = true;
      clearTimeout(watchdog);
      watchdog = setTimeout(end, SILENCE_MS);
      listener.onState(JSON.parse(event.data));
    };
  });
}
