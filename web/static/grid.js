// The grid of cards. Messages update every card's data; only cards in view are painted.

import { Card } from "./card.js";
import { inDisplayOrder } from "./describe.js";

/** @import { Command } from "./types.js" */

export class Grid {
  #parent;
  /** @type {Map<string, Card>} */
  #cards = new Map();
  /** @type {WeakMap<Element, Card>} */
  #byElement = new WeakMap();
  /** @type {Set<Card>} */
  #inView = new Set();
  #frame = 0;
  #observer = new IntersectionObserver((entries) => this.#onScroll(entries), { rootMargin: "400px" });

  /** @param {HTMLElement} parent */
  constructor(parent) {
    this.#parent = parent;
  }

  /**
   * @param {Command[]} commands
   * @param {number} time the server's, in milliseconds
   */
  update(commands, time) {
    const names = new Set(commands.map((command) => command.name));
    for (const [name, card] of this.#cards) {
      if (!names.has(name)) this.#remove(name, card);
    }
    let next = this.#parent.firstElementChild;
    for (const command of inDisplayOrder(commands)) {
      const card = this.#cards.get(command.name) ?? this.#add(command);
      card.update(command, time);
      if (card.element === next) next = next.nextElementSibling;
      else this.#parent.insertBefore(card.element, next);
    }
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => {
      for (const card of this.#inView) card.paint();
    });
  }

  /** @param {Command} command */
  #add(command) {
    const card = new Card(command);
    this.#cards.set(command.name, card);
    this.#byElement.set(card.element, card);
    this.#observer.observe(card.element);
    return card;
  }

  /**
   * @param {string} name
   * @param {Card} card
   */
  #remove(name, card) {
    this.#observer.unobserve(card.element);
    this.#byElement.delete(card.element);
    this.#inView.delete(card);
    this.#cards.delete(name);
    card.element.remove();
  }

  /** @param {IntersectionObserverEntry[]} entries */
  #onScroll(entries) {
    for (const { target, isIntersecting } of entries) {
      const card = this.#byElement.get(target);
      if (!card) continue;
      if (isIntersecting) {
        this.#inView.add(card);
        card.paint();
      } else {
        this.#inView.delete(card);
      }
    }
  }
}
