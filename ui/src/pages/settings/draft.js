// Edits that have not been saved, laid over the settings as they were read.

/** @import { Change, Config, Entry, Leaf } from "../../core/types.js" */

/** @param {unknown} a @param {unknown} b */
export const same = (a, b) => JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

/** A key as TOML writes it: `models."acme/small"`. @param {string} table @param {string} name */
export const childKey = (table, name) =>
  `${table}.${/^[\w-]+$/.test(name) ? name : JSON.stringify(name)}`;

/** @param {string} key @param {string} table */
const isUnder = (key, table) => key.startsWith(`${table}.`);

export class Draft {
  /** Null removes a key, or a whole table. @type {Map<string, unknown>} */
  #edits = new Map();
  /** Fields as typed, so that `1.` does not turn into `1` under the caret. @type {Map<string, string>} */
  texts = new Map();
  /** Keys whose text cannot be read as a value. @type {Set<string>} */
  unreadable = new Set();

  /** @param {Config} base */
  constructor(base) {
    this.base = base;
  }

  /** @returns {Change[]} Removed tables come before any edit within them. */
  get changes() {
    return [...this.#edits].map(([key, value]) => ({ key, value }));
  }

  get isDirty() {
    return this.#edits.size + this.unreadable.size > 0;
  }

  /** @param {string} key @returns {Entry | undefined} */
  entry(key) {
    return this.base.entries.find((entry) => entry.key === key);
  }

  /** @param {string} key */
  isEdited(key) {
    return this.#edits.has(key) || this.#isRemoved(key);
  }

  /** @param {string} key */
  #isRemoved(key) {
    return [...this.#edits.keys()].some((table) => isUnder(key, table));
  }

  /** What the key would hold once saved. @param {Pick<Leaf, "key" | "default">} leaf */
  value({ key, default: fallback }) {
    return (this.isEdited(key) ? this.#edits.get(key) : this.entry(key)?.value) ?? fallback;
  }

  /** @param {string} key */
  routes(key) {
    return /** @type {string[]} */ (this.value({ key, default: [] }));
  }

  /** @param {Leaf} leaf @param {unknown} value */
  set(leaf, value) {
    this.unreadable.delete(leaf.key);
    this.#edits.delete(leaf.key);
    if (!same(value ?? leaf.default, this.value(leaf))) this.#edits.set(leaf.key, value);
  }

  /** @param {string} table */
  removeTable(table) {
    for (const keys of [this.#edits, this.texts, this.unreadable]) {
      for (const key of keys.keys()) if (isUnder(key, table)) keys.delete(key);
    }
    if (this.holds(table)) this.#edits.set(table, null);
  }

  /** Whether the file would have anything in a table. @param {string} table */
  holds(table) {
    /** @param {Entry} entry */
    const saved = ({ key, origin }) =>
      origin.kind === "file" && isUnder(key, table) && !this.isEdited(key);
    return (
      this.base.entries.some(saved) ||
      this.changes.some(({ key, value }) => value !== null && isUnder(key, table))
    );
  }

  /** Drops the edits that were saved, and keeps any made meanwhile. @param {Change[]} saved */
  forget(saved) {
    for (const { key, value } of saved)
      if (same(this.#edits.get(key), value)) this.#edits.delete(key);
  }

  /** Moves the edits onto newer settings. @param {Config} base @returns {Change[]} What differs in them. */
  rebase(base) {
    const keys = new Set([...this.base.entries, ...base.entries].map((entry) => entry.key));
    const before = new Draft(this.base);
    this.base = base;
    for (const key of this.texts.keys()) if (!this.#edits.has(key)) this.texts.delete(key);
    return [...keys]
      .map((key) => ({ key, value: this.entry(key)?.value }))
      .filter(({ key, value }) => !same(value, before.entry(key)?.value));
  }
}
