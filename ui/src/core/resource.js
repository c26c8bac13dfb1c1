// The state of a read and of a write, for views to draw.

import { redraw } from "./dom.js";

/** @param {unknown} thrown */
const asError = (thrown) => (thrown instanceof Error ? thrown : new Error(String(thrown)));

/**
 * Data from the router, read at once. A reload keeps the old data on show until the new arrives.
 * @template T
 */
export class Resource {
  /** @type {T | undefined} */
  data;
  /** @type {Error | undefined} */
  error;
  loading = false;
  #read;
  #latest = 0;
  #restUntil = 0;

  /** @param {() => Promise<T>} read */
  constructor(read) {
    this.#read = read;
    this.reload();
  }

  /** Reads now. The answer to an earlier read is dropped. */
  async reload() {
    const ticket = ++this.#latest;
    const began = Date.now();
    this.loading = true;
    const outcome = await this.#read().then(
      (data) => ({ data, error: undefined }),
      (thrown) => ({ error: asError(thrown) }),
    );
    if (ticket !== this.#latest) return;
    Object.assign(this, outcome, { loading: false });
    // However large the ledger, an open page keeps it busy for a tenth of the time at most.
    this.#restUntil = Date.now() + 9 * (Date.now() - began);
    redraw();
  }

  /** Reads again, unless that would crowd the router. */
  poll() {
    if (!this.loading && Date.now() >= this.#restUntil) this.reload();
  }
}

/** Something that the user set off, one at a time. */
export class Task {
  busy = false;
  /** @type {Error | undefined} */
  error;

  /** @param {() => Promise<unknown>} work */
  async run(work) {
    if (this.busy) return;
    this.busy = true;
    this.error = undefined;
    try {
      await work();
    } catch (thrown) {
      this.error = asError(thrown);
    }
    this.busy = false;
    redraw();
  }
}
