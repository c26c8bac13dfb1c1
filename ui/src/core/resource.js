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
  #reading = new AbortController();
  #restUntil = 0;

  /** @param {(signal: AbortSignal) => Promise<T>} read */
  constructor(read) {
    this.#read = read;
    this.reload();
  }

  /** Reads now. The answer to an earlier read is dropped. */
  async reload() {
    this.cancel();
    this.#reading = new AbortController();
    const { signal } = this.#reading;
    const began = Date.now();
    this.loading = true;
    const outcome = await this.#read(signal).then(
      (data) => ({ data, error: undefined }),
      (thrown) => ({ error: asError(thrown) }),
    );
    if (signal.aborted) return;
    Object.assign(this, outcome, { loading: false });
    // However large the ledger, an open page keeps it busy for a tenth of the time at most.
    this.#restUntil = Date.now() + 9 * (Date.now() - began);
    redraw();
  }

  /** Frees the router, and one of the browser's few connections, from a slow read. */
  cancel() {
    this.#reading.abort();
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
