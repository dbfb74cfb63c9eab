// A list of cards. Messages update every card's data; only cards in view are painted.

import { Card } from "./card.js";

/** @import { Kind } from "./faces.js" */
/** @import { Trends } from "./trend.js" */

// A pointer or a focus that was left on a wall's screen must not freeze it.
const HOLD_MS = 30_000;

/** @template {{name: string}} T */
export class Grid {
  #parent;
  #kind;
  #trends;
  /** @type {Map<string, Card<T>>} */
  #cards = new Map();
  /** @type {WeakMap<Element, Card<T>>} */
  #byElement = new WeakMap();
  /** @type {Set<Card<T>>} */
  #inView = new Set();
  #frame = 0;
  #touchedAt = -Infinity;

  /**
   * @param {HTMLElement} parent
   * @param {Kind<T>} kind
   * @param {Trends} trends
   */
  constructor(parent, kind, trends) {
    this.#parent = parent;
    this.#kind = kind;
    this.#trends = trends;
    // The style sheet has the browser skip the cards that are far from view, and this says which those are.
    parent.addEventListener("contentvisibilityautostatechange", (event) => this.#onScroll(/** @type {ContentVisibilityAutoStateChangeEvent} */ (event)), true);
    for (const type of ["pointermove", "focusin", "wheel"]) {
      parent.addEventListener(type, () => (this.#touchedAt = performance.now()), { passive: true });
    }
  }

  /** Whether somebody is pointing at the cards, or moving through them by keyboard. */
  get held() {
    return performance.now() - this.#touchedAt < HOLD_MS && (this.#parent.matches(":hover") || this.#parent.querySelector(":focus-visible") !== null);
  }

  /** Lets the next update move the cards, as when the filters have changed. */
  release() {
    this.#touchedAt = -Infinity;
  }

  /**
   * @param {T[]} all
   * @param {T[]} shown in order
   * @param {number} time the server's, in milliseconds
   */
  update(all, shown, time) {
    // While held, the cards keep their places and new ones go to the end.
    const held = this.held;
    const staying = new Set((held ? all : shown).map((item) => item.name));
    for (const [name, card] of this.#cards) {
      if (!staying.has(name)) this.#remove(name, card);
    }
    let next = this.#parent.firstElementChild;
    for (const item of shown) {
      const { element } = this.#cards.get(item.name) ?? this.#add(item);
      if (element === next) next = next.nextElementSibling;
      else if (!held || !element.isConnected) this.#parent.insertBefore(element, held ? null : next);
    }
    for (const item of all) this.#cards.get(item.name)?.update(item, time);
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => {
      for (const card of this.#inView) card.paint();
    });
  }

  /** @param {T} item */
  #add(item) {
    const card = new Card(this.#kind, item, this.#trends.of(item.name));
    this.#cards.set(item.name, card);
    this.#byElement.set(card.element, card);
    return card;
  }

  /**
   * @param {string} name
   * @param {Card<T>} card
   */
  #remove(name, card) {
    this.#byElement.delete(card.element);
    this.#inView.delete(card);
    this.#cards.delete(name);
    card.element.remove();
  }

  /** @param {ContentVisibilityAutoStateChangeEvent} event */
  #onScroll({ target, skipped }) {
    const card = this.#byElement.get(/** @type {Element} */ (target));
    if (!card) return;
    if (skipped) {
      this.#inView.delete(card);
    } else {
      this.#inView.add(card);
      card.paint();
    }
  }
}
