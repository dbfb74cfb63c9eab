// A list of cards. Messages update every card's data; only cards in view are painted.

import { Card } from "./card.js";
import { styled } from "./dom.js";

/** @import { CardKind } from "./card-content.js" */
/** @import { Trends } from "./trend.js" */

// Pointing at the cards holds their order for only this long, so that a pointer left on a wall display does not freeze it.
const HOLD_MS = 30_000;
// Cards are grouped in blocks, so that a change makes the browser lay out one block and not a
// thousand cards. The size is a multiple of every number of columns up to six, so rows stay full.
const BLOCK_SIZE = 60;
// This is how long each animation frame may spend on painting cards.
const PAINT_MS = 3;

/** @template {{name: string}} T */
export class Grid {
  #parent;
  #kind;
  #trends;
  /** @type {HTMLElement[]} */
  #blocks = [];
  /** @type {Map<string, Card<T>>} in the order shown */
  #cards = new Map();
  /** @type {WeakMap<Element, Card<T>>} */
  #byElement = new WeakMap();
  /** @type {Set<Card<T>>} */
  #inView = new Set();
  #frame = 0;
  #touchedAt = -Infinity;
  #observer = new IntersectionObserver((entries) => this.#onScroll(entries), { rootMargin: "200px" });

  /**
   * @param {HTMLElement} parent
   * @param {CardKind<T>} kind
   * @param {Trends} trends
   */
  constructor(parent, kind, trends) {
    this.#parent = parent;
    this.#kind = kind;
    this.#trends = trends;
    // The style sheet has the browser skip the cards that are far from view, and only the rest are observed.
    parent.addEventListener("contentvisibilityautostatechange", (event) => this.#onNear(/** @type {ContentVisibilityAutoStateChangeEvent} */ (event)), true);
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
    const byName = new Map(all.map((item) => [item.name, item]));
    const names = new Set([...(this.held ? this.#cards.keys() : []), ...shown.map((item) => item.name)]);
    for (const [name, card] of this.#cards) {
      if (!names.has(name) || !byName.has(name)) this.#remove(card);
    }
    const earlier = this.#cards;
    this.#cards = new Map();
    for (const name of names) {
      const item = byName.get(name);
      if (item) this.#cards.set(name, earlier.get(name) ?? this.#add(item));
    }
    this.#place([...this.#cards.values()].map((card) => card.element));
    for (const item of all) this.#cards.get(item.name)?.update(item, time);
    this.#paintSoon();
  }

  /** @param {HTMLElement[]} elements in order */
  #place(elements) {
    const needed = Math.ceil(elements.length / BLOCK_SIZE);
    for (let i = 0; i < needed; i++) {
      this.#blocks[i] ??= this.#parent.appendChild(styled(this.#parent.tagName === "TABLE" ? "tbody" : "div", "block"));
      const block = this.#blocks[i];
      let next = block.firstElementChild;
      for (const element of elements.slice(i * BLOCK_SIZE, (i + 1) * BLOCK_SIZE)) {
        if (element === next) next = next.nextElementSibling;
        else block.insertBefore(element, next);
      }
    }
    for (const block of this.#blocks.splice(needed)) block.remove();
  }

  /** @param {T} item */
  #add(item) {
    const card = new Card(this.#kind, item, this.#trends.of(item.name));
    this.#byElement.set(card.element, card);
    return card;
  }

  /** @param {Card<T>} card */
  #remove(card) {
    this.#byElement.delete(card.element);
    this.#unwatch(card);
    card.element.remove();
  }

  /** @param {ContentVisibilityAutoStateChangeEvent} event */
  #onNear({ target, skipped }) {
    const card = this.#byElement.get(/** @type {Element} */ (target));
    if (card && skipped) this.#unwatch(card);
    else if (card) this.#observer.observe(card.element);
  }

  /** @param {Card<T>} card */
  #unwatch(card) {
    this.#observer.unobserve(card.element);
    this.#inView.delete(card);
  }

  /** @param {IntersectionObserverEntry[]} entries */
  #onScroll(entries) {
    for (const { target, isIntersecting } of entries) {
      const card = this.#byElement.get(target);
      if (!card) continue;
      if (isIntersecting) this.#inView.add(card);
      else this.#inView.delete(card);
    }
    this.#paintSoon();
  }

  /** Paints a few cards in each frame, so that no frame is missed. */
  #paintSoon() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => {
      const until = performance.now() + PAINT_MS;
      for (const card of this.#inView) {
        if (performance.now() > until) return this.#paintSoon();
        card.paint();
      }
    });
  }
}
