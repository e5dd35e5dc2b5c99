// Text on its way from the reader's keys to Python.
/** @import { Answer, EditOptions } from "#page/common/types.js" */
/** @import { ScanEdit } from "#page/protocol.js" */
import { randomName } from "#page/common/numbers.js";

/**
 * @typedef {object} Field
 * @property {string | number} id The name of a text in the letter, or the id of the finding that a comment is on.
 * @property {string} name It is unique, and reads as in "the comment on lesion 2".
 * @property {() => string} stored The text that Python holds.
 * @property {(text: string) => ScanEdit} edit
 * @property {() => string} [whyGone] Why it takes no text any more, if that is so.
 */

/**
 * @typedef {object} Typed
 * @property {Field} field
 * @property {string} text What the reader has typed.
 * @property {string | null} sent The text that was sent last. It is null if that may not have arrived.
 * @property {string[]} known The text that Python last took from this page or held when the reader began, and all that
 *   were sent since. While Python holds one of these, nobody else has written in the field.
 * @property {number} seen `Progress.seen` when the field last agreed with Python.
 * @property {number} unanswered
 * @property {string} refusal Why Python did not take the text, if it did not.
 * @property {number | null} pause The timer that runs while the reader counts as typing.
 * @property {boolean} isAside Whether it may be about something else, and so stays out of its field.
 */

/** @typedef {Pick<Typed, "text" | "known" | "refusal" | "isAside">} Left What is kept of a text through a reload. */

/**
 * @typedef {object} Surroundings
 * @property {(edit: ScanEdit, options: EditOptions) => Promise<Answer>} send
 * @property {() => number} seen
 * @property {() => void} onChange It is called when a field has something else to show.
 * @property {number} pauseMs After so long without a key, a field follows other pages again.
 */

/** A field shows the reader's text from their first key until Python has it and they have stopped typing. */
export class Texts {
  /** @type {Map<string, Typed>} */
  #typed = new Map();
  /** @type {Set<Typed>} */
  #aside = new Set();
  /** @type {Set<Promise<void>>} */
  #onTheirWay = new Set();
  #gesture = randomName();
  #surroundings;

  /** @param {Surroundings} surroundings */
  constructor(surroundings) {
    this.#surroundings = surroundings;
  }

  /** The texts that Python refused. Each stays until the reader calls `insist` or `giveUp`. */
  get refused() {
    return [...this.#aside, ...this.#typed.values()].filter(({ refusal }) => refusal);
  }

  /** The texts that Python is not known to have. */
  get unkept() {
    return [...this.#aside, ...this.#typed.values()].filter((typed) => !isKept(typed));
  }

  get isAnswered() {
    return !this.#onTheirWay.size;
  }

  /** Wait until Python has taken or refused all that is typed, or the connection is lost. */
  async answered() {
    while (!this.isAnswered) await Promise.all(this.#onTheirWay);
  }

  /** @param {Field} field */
  shownIn(field) {
    return this.#typed.get(field.name)?.text ?? field.stored();
  }

  /**
   * One request is in flight at a time, and the latest text follows it.
   * @param {Field} field
   * @param {string} text
   */
  type(field, text) {
    const typed = this.#typed.get(field.name) ?? this.#begin(field);
    typed.text = text;
    clearTimeout(typed.pause ?? undefined);
    typed.pause = setTimeout(() => this.#stopTyping(typed), this.#surroundings.pauseMs);
    if (typed.refusal) this.#surroundings.onChange();
    else if (!typed.unanswered) this.#send(typed);
  }

  /** Send all that is typed now, so that it comes before the next request. */
  flush() {
    for (const typed of this.#typed.values()) this.#send(typed);
  }

  /** Flush, and let the next key begin another step of undo. */
  finish() {
    this.flush();
    this.#gesture = randomName();
    for (const typed of this.#typed.values()) this.#stopTyping(typed);
  }

  /** Call this after each update. It also sends what was typed while there was no connection. */
  follow() {
    for (const typed of this.#typed.values()) {
      if (isUndisputed(typed)) typed.seen = this.#surroundings.seen();
      if (typed.sent === null) this.#send(typed);
    }
  }

  /**
   * Go on with a text that Python did not have when the page was loaded again.
   * @param {Field} field
   * @param {Left} left
   */
  resume(field, { text, known, refusal, isAside }) {
    if (field.stored() === text) return;
    const typed = { ...this.#unchanged(field), text, known, refusal, isAside, sent: null };
    if (!isUndisputed(typed)) typed.refusal ||= "The stored text has changed meanwhile.";
    if (isAside) this.#aside.add(typed);
    else this.#typed.set(field.name, typed);
    this.#send(typed);
  }

  /**
   * Replace the stored text with the reader's.
   * @param {Typed} typed
   */
  insist(typed) {
    this.#forget(typed);
    this.#replace(typed.field, typed.text);
  }

  /**
   * Add the reader's text to another field. If that has taken over an earlier state of it, it is not said twice.
   * @param {Typed} typed
   * @param {Field} field
   */
  move(typed, field) {
    const [there, begun] = [this.shownIn(field), typed.field.stored().trim()];
    const hasBegun = begun && there.endsWith(begun) && typed.text.trim().startsWith(begun);
    this.#forget(typed);
    this.#replace(field, `${hasBegun ? there.slice(0, -begun.length).trimEnd() : there} ${typed.text}`.trim());
  }

  /** @param {Typed} typed */
  giveUp(typed) {
    this.#forget(typed);
    this.#surroundings.onChange();
  }

  /** @param {Typed} typed */
  #forget(typed) {
    this.#aside.delete(typed);
    if (this.#typed.get(typed.field.name) === typed) this.#typed.delete(typed.field.name);
  }

  /**
   * @param {Field} field
   * @param {string} text
   */
  #replace(field, text) {
    this.#send(Object.assign(this.#begin(field), { text, sent: null }));
    this.#surroundings.onChange();
  }

  /**
   * @param {Field} field
   * @returns {Typed}
   */
  #unchanged(field) {
    const [text, seen] = [field.stored(), this.#surroundings.seen()];
    return { field, text, sent: text, known: [text], seen, unanswered: 0, refusal: "", pause: null, isAside: false };
  }

  /** @param {Field} field */
  #begin(field) {
    const typed = this.#unchanged(field);
    this.#typed.set(field.name, typed);
    return typed;
  }

  /** @param {Typed} typed */
  #send(typed) {
    if (typed.refusal || typed.sent === typed.text) return;
    const exchange = this.#exchange(typed).finally(() => this.#onTheirWay.delete(exchange));
    this.#onTheirWay.add(exchange);
  }

  /** @param {Typed} typed */
  async #exchange(typed) {
    const { field, text, seen } = typed;
    if (field.whyGone?.()) return this.#refuse(typed, "");
    typed.sent = text;
    typed.known.push(text);
    typed.unanswered++;
    const answer = await this.#surroundings.send(field.edit(text), { seen, gesture: `${field.name} ${this.#gesture}` });
    typed.unanswered--;
    if (answer.outcome === "done" || (answer.outcome === "refused" && field.stored() === text)) {
      typed.known = typed.known.slice(Math.max(typed.known.indexOf(text), 0));
      if (!typed.unanswered) this.#send(typed);
      this.#release(typed);
    } else if (answer.outcome === "lost") {
      if (answer.isUnsent) typed.known.splice(typed.known.lastIndexOf(text), 1);
      typed.sent = null;
    } else if (isUndisputed(typed) && typed.seen !== seen) {
      // The review was written anew on the way, as for a CT that came late, and this text was only carried over.
      if (typed.sent === text) typed.sent = null;
      if (!typed.unanswered) this.#send(typed);
    } else {
      this.#refuse(typed, answer.message);
    }
  }

  /**
   * @param {Typed} typed
   * @param {string} message
   */
  #refuse(typed, message) {
    typed.refusal = typed.field.whyGone?.() || message;
    this.#surroundings.onChange();
  }

  /** @param {Typed} typed */
  #stopTyping(typed) {
    clearTimeout(typed.pause ?? undefined);
    typed.pause = null;
    this.#release(typed);
  }

  /** @param {Typed} typed */
  #release(typed) {
    if (typed.pause === null && isKept(typed) && this.#typed.get(typed.field.name) === typed) this.giveUp(typed);
  }
}

/** @param {Typed} typed */
const isUndisputed = ({ field, known }) => known.some((text) => text.trim() === field.stored().trim());

/** @param {Typed} typed */
const isKept = ({ unanswered, refusal, sent, text }) => !unanswered && !refusal && sent === text;
