// What a reader has said in a page on disk, which the browser keeps until Python has applied it.
/** @import { Answer } from "#page/common/types.js" */

/** @typedef {Record<string, any>} Values Each thing that a reader can say has a name, as in "decision/2". */
/** @typedef {{value: any, at: number}} Entry A value, and when it was given. */
/** @typedef {{name: string, before: Values, after: Values, gesture?: string, lesion?: number}} Step */
/** @typedef {Pick<Storage, "length" | "key" | "getItem" | "setItem" | "removeItem">} Shelf */

/**
 * @param {unknown} first
 * @param {unknown} second
 */
export const isSame = (first, second) => JSON.stringify(first ?? null) === JSON.stringify(second ?? null);

/**
 * Read what the browser keeps under a prefix, by the rest of each key. What cannot be read is passed over.
 * @param {() => Shelf} shelf
 * @param {string} prefix
 * @returns {Map<string, any>}
 */
export function keptUnder(shelf, prefix) {
  const kept = new Map();
  const keys = attempt(() => Array.from({ length: shelf().length }, (_, n) => shelf().key(n) ?? "")) ?? [];
  for (const key of keys.filter((key) => key.startsWith(prefix))) {
    const value = attempt(() => JSON.parse(shelf().getItem(key) ?? ""));
    if (value) kept.set(key.slice(prefix.length), value);
  }
  return kept;
}

/**
 * A browser may forbid storage, or have none left.
 * @template Result
 * @param {() => Result} work
 */
export function attempt(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/**
 * The values that a reader has given, with undo. Each is stored under a key of its own, so two tabs add to one draft
 * and neither overwrites the other.
 */
export class Draft {
  /** Whether the browser has stored every value. */
  isKept = true;
  /** @type {Step[]} */
  done = [];
  /** @type {Step[]} */
  undone = [];
  /** @type {Map<string, Entry>} */
  #entries = new Map();
  #shelf;
  #prefix;
  #savedValue;

  /**
   * @param {() => Shelf} shelf
   * @param {string} prefix
   * @param {(name: string) => any} savedValue The value that Python last saved under a name.
   */
  constructor(shelf, prefix, savedValue) {
    this.#shelf = shelf;
    this.#prefix = prefix;
    this.#savedValue = savedValue;
    this.followOtherTabs();
  }

  /** The values that differ from the saved ones. */
  get changes() {
    const changed = [...this.#entries].filter(([name, { value }]) => !isSame(value, this.#savedValue(name)));
    return /** @type {Values} */ (Object.fromEntries(changed.map(([name, { value }]) => [name, value])));
  }

  /** When the latest value was given, in ms since 1970. */
  get changedAt() {
    return Math.max(0, ...Array.from(this.#entries.values(), ({ at }) => at));
  }

  /** @param {string} name */
  value(name) {
    return (this.#entries.get(name) ?? { value: this.#savedValue(name) }).value ?? null;
  }

  followOtherTabs() {
    for (const [name, entry] of keptUnder(this.#shelf, this.#prefix)) {
      if (entry.at > (this.#entries.get(name)?.at ?? 0)) this.#entries.set(name, entry);
    }
  }

  /**
   * @param {string} name What the step is called, as in "Rejected lesion 2".
   * @param {Values} values
   * @param {{gesture?: string, lesion?: number}} about Steps that follow each other with one gesture are undone as one.
   * @returns {Answer}
   */
  change(name, values, about = {}) {
    this.followOtherTabs();
    const before = Object.fromEntries(Object.keys(values).map((name) => [name, this.value(name)]));
    if (!isSame(before, values)) {
      const last = this.done.at(-1);
      if (about.gesture && last?.gesture === about.gesture) last.after = values;
      else this.done.push({ name, before, after: values, ...about });
      this.undone = [];
      this.#write(values);
    }
    return { outcome: "done", message: `${name}.`, lesion: about.lesion };
  }

  /** @param {"undo" | "redo" | "discard"} kind */
  takeBack(kind) {
    this.followOtherTabs();
    if (kind === "undo") return this.#travel(this.done, this.undone, "Undo");
    if (kind === "redo") return this.#travel(this.undone, this.done, "Redo");
    const saved = Object.keys(this.changes).map((name) => [name, this.#savedValue(name) ?? null]);
    return this.change("Discarded the changes", Object.fromEntries(saved));
  }

  /** Forget the values that Python has saved meanwhile. */
  dropApplied() {
    const { changes } = this;
    for (const name of [...this.#entries.keys()].filter((name) => !(name in changes))) {
      this.#entries.delete(name);
      this.#shelf().removeItem(this.#prefix + name);
    }
  }

  /**
   * @param {Step[]} from
   * @param {Step[]} to
   * @param {"Undo" | "Redo"} verb
   * @returns {Answer}
   */
  #travel(from, to, verb) {
    const step = from.pop();
    if (!step) return { outcome: "refused", message: `There is nothing to ${verb.toLowerCase()}.` };
    if (Object.entries(step.after).some(([name, value]) => !isSame(value, this.value(name)))) {
      return { outcome: "refused", message: `Another tab has changed that since, so it stays: ${step.name}.` };
    }
    to.push({ name: step.name, lesion: step.lesion, before: step.after, after: step.before });
    this.#write(step.before);
    return { outcome: "done", message: `${verb}ne: ${step.name}.`, lesion: step.lesion };
  }

  /** @param {Values} values */
  #write(values) {
    const at = Math.max(Date.now(), this.changedAt + 1);
    for (const [name, value] of Object.entries(values)) this.#entries.set(name, { value, at });
    // A newer report drops a draft that has been applied. If this page is still in use, its draft is stored whole again.
    const stored = attempt(() => {
      for (const [name, entry] of this.#entries) {
        const key = this.#prefix + name;
        if (name in values || !this.#shelf().getItem(key)) this.#shelf().setItem(key, JSON.stringify(entry));
      }
      return true;
    });
    this.isKept = Boolean(stored);
  }
}
