/** @import { Answer } from "#page/common/types.js" */
/** @import { Progress, Undoing } from "#page/protocol.js" */

/** @typedef {{progress: Progress, review: {edit(edit: Undoing): Promise<Answer>}}} Journalled */

/**
 * The links and each scan have a journal of their own. This remembers which of them each of the reader's steps went
 * to, so that Undo takes the steps back in their order.
 */
export class History {
  /** @type {Record<"undo" | "redo", Journalled[]>} */
  #steps = { undo: [], redo: [] };
  /** @type {Set<Promise<unknown>>} */
  #unanswered = new Set();
  #journals;

  /** @param {() => Journalled[]} journals */
  constructor(journals) {
    this.#journals = journals;
  }

  /** @returns {Progress} That of all the journals together. */
  get progress() {
    return {
      seen: 0,
      has_unsaved_edits: this.#journals().some(({ progress }) => progress.has_unsaved_edits),
      undo: this.#next("undo")?.progress.undo ?? null,
      redo: this.#next("redo")?.progress.redo ?? null,
    };
  }

  /**
   * Make an edit, and note it as a step if it changed anything.
   * @param {Journalled} journal
   * @param {() => Promise<Answer>} edit
   */
  record(journal, edit) {
    const { seen } = journal.progress;
    const recorded = edit().then((answer) => {
      this.#unanswered.delete(recorded);
      const isStep = answer.outcome === "done" && journal.progress.seen !== seen;
      if (isStep) this.#steps = { undo: [...this.#steps.undo, journal], redo: [] };
      return answer;
    });
    this.#unanswered.add(recorded);
    return recorded;
  }

  /** Wait until every edit so far is answered. Each journal has a connection of its own, so they could overtake. */
  async settled() {
    await Promise.all(this.#unanswered);
  }

  /**
   * @param {"undo" | "redo"} kind
   * @returns {Promise<Answer>}
   */
  async takeBack(kind) {
    const journal = this.#next(kind);
    if (!journal) return { outcome: "refused", message: `There is nothing to ${kind}.` };
    const answer = await journal.review.edit({ kind });
    const steps = this.#steps[kind];
    if (answer.outcome !== "lost" && steps.includes(journal)) steps.splice(steps.lastIndexOf(journal), 1);
    if (answer.outcome === "done") this.#steps[kind === "undo" ? "redo" : "undo"].push(journal);
    return answer;
  }

  /**
   * After the page was loaded again the order is lost, but each journal still has the reader's steps.
   * @param {"undo" | "redo"} kind
   */
  #next(kind) {
    return [...this.#journals(), ...this.#steps[kind]].findLast(({ progress }) => progress[kind]);
  }
}
