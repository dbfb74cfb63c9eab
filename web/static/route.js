// What the page shows is all in its URL, so that any view can be bookmarked or pasted into a chat.

/** @typedef {Record<string, string | null>} Changes An empty or null value removes a parameter. */

/** @param {string} name */
export function param(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

export function currentView() {
  if (param("command")) return "command";
  return ["timeline", "targets"].includes(param("view")) ? param("view") : "overview";
}

/** @param {Changes} changes */
export function urlWith(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return `?${query}`;
}

/** @param {string} name */
export function commandURL(name, more = {}) {
  return urlWith({ command: name, view: null, cursor: null, ...more });
}

/**
 * @param {string} url
 * @param {"pushState" | "replaceState"} how
 */
export function navigate(url, how = "pushState") {
  history[how](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * Keeps the page, and its sparklines, when a link leads to another view of the same cluster.
 * @param {MouseEvent} event
 */
export function followLink(event) {
  const link = /** @type {Element} */ (event.target).closest("a");
  if (!link?.getAttribute("href")?.startsWith("?") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (new URLSearchParams(link.search).get("cluster") !== param("cluster")) return;
  event.preventDefault();
  navigate(link.search);
}

/**
 * Ties the named fields in an element to the URL's parameters, and returns what fills them in.
 * @param {HTMLElement} parent
 */
export function bindFields(parent) {
  const fields = /** @type {NodeListOf<HTMLInputElement>} */ (parent.querySelectorAll("[name]"));
  for (const field of fields) field.addEventListener("input", () => navigate(urlWith({ [field.name]: field.value }), "replaceState"));
  return () => {
    for (const field of fields) {
      if (field.value !== param(field.name)) field.value = param(field.name);
    }
  };
}
