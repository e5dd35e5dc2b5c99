/** @import { EditOptions, Review } from "#page/common/types.js" */
/** @import { Comparing } from "#page/comparison/comparing.js" */
/** @import { Progress, Runs, ScanEdit } from "#page/protocol.js" */
/** @import { Finding, Update } from "#page/scan/types.js" */
/** @import { Viewer } from "#page/scan/viewer.js" */
import { Reviewing } from "#page/scan/reviewing.js";

/** @typedef {Pick<Review<Update, ScanEdit>, "isLive" | "isAtRisk" | "edit" | "save">} ScanEdits */

/**
 * One of a comparison's scans. A decision on it goes to its own review, as it would from its own page.
 * @extends {Reviewing<ScanEdits>}
 */
export class ComparedScan extends Reviewing {
  /** @type {Progress} */
  progress = { seen: 0, has_unsaved_edits: false, undo: null, redo: null };
  /** @type {Record<number, Runs>} The lesions as the response measures them, by id. */
  outlines = {};
  /** The address of its own page, where that is served. */
  address = "";
  #comparing;

  /**
   * @param {Comparing} comparing
   * @param {string} name
   * @param {ScanEdits} review
   * @param {Viewer} viewer
   */
  constructor(comparing, name, review, viewer) {
    super(review, viewer, comparing.turns);
    this.#comparing = comparing;
    this.name = name;
  }

  /** @param {Update} update */
  follow(update) {
    this.findings.follow(update);
    this.progress = update.progress;
  }

  /** @param {Finding} finding */
  asDrawn(finding) {
    const runs = finding.counts && this.outlines[finding.id];
    return runs ? { ...finding, runs } : finding;
  }

  /** @param {number | null | undefined} id */
  select(id, { goesThere = true } = {}) {
    this.#comparing.choose(this.#comparing.sideOf(this), id, { goesThere });
  }

  /**
   * @param {ScanEdit} edit
   * @param {EditOptions} [options]
   */
  edit(edit, options) {
    const answer = this.#comparing.history.record(this, () => super.edit(edit, options));
    return answer.finally(() => this.#comparing.show());
  }
}
