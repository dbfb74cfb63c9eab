// Helpers that build and update elements. Names from a stream are untrusted, so they enter the
// page only through these, which never treat them as markup.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Sets the text only if it has changed, which avoids a new layout and keeps the user's selection.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {...(Node | string)} children
 */
export function create(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** @type {WeakMap<Node, string>} */
const drawnFrom = new WeakMap();

/**
 * Gives an element a child for each item. A child whose item has not changed stays, and a
 * link that had the focus gets it back.
 * @template T
 * @param {Element} parent
 * @param {T[]} items
 * @param {(item: T) => Element} build
 */
export function setList(parent, items, build) {
  items.forEach((item, i) => {
    const key = JSON.stringify(item);
    const old = parent.children[i];
    if (old && drawnFrom.get(old) === key) return;
    const child = build(item);
    drawnFrom.set(child, key);
    const hadFocus = old?.contains(document.activeElement);
    if (old) old.replaceWith(child);
    else parent.append(child);
    if (hadFocus) /** @type {HTMLElement} */ (child.querySelector("a") ?? child).focus({ preventScroll: true });
  });
  while (parent.children.length > items.length) parent.lastElementChild?.remove();
}

/**
 * Fills in the descendants whose data-field has a text.
 * @param {Element} parent
 * @param {Record<string, string>} texts
 */
export function setFields(parent, texts) {
  for (const field of parent.querySelectorAll("[data-field]")) {
    const value = texts[field.getAttribute("data-field") ?? ""];
    if (value === undefined) continue;
    setText(field, value);
    if (field.tagName === "DD") field.parentElement?.classList.toggle("zero", value === "0");
  }
}

/**
 * Shows a message, or hides its element when there is none.
 * @param {string} id
 * @param {string} text
 */
export function setMessage(id, text) {
  byId(id).hidden = !text;
  setText(byId(id), text);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function styled(tag, className, ...children) {
  return Object.assign(create(tag, ...children), { className });
}

/**
 * @param {{level: string, text: string}} state
 * @param {string} className
 */
export function badge({ level, text }, className = "badge") {
  const element = styled("span", className, text);
  element.dataset.level = level;
  return element;
}

/**
 * @param {string} href
 * @param {boolean} isCurrent
 * @param {...(Node | string)} children
 */
export function link(href, isCurrent, ...children) {
  return Object.assign(create("a", ...children), { href, ariaCurrent: isCurrent ? "page" : null });
}
