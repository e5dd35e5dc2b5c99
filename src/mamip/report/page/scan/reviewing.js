/** @import { Answer, EditOptions, Review } from "#page/common/types.js" */
/** @import { Decision, Point, ScanEdit } from "#page/protocol.js" */
/** @import { Finding } from "#page/scan/types.js" */
/** @import { Viewer } from "#page/scan/viewer.js" */
import { sayAnswer } from "#page/common/messages.js";
import { Turns } from "#page/common/turns.js";
import { Findings, pointOf } from "#page/scan/findings.js";

/**
 * What a reader can do with a scan's lesions, in its own page and beside another scan. Each action becomes an edit of
 * the review, and the page changes only when an update comes back. An action that depends on the selection is called
 * through `turns`.
 * @template {Pick<Review<unknown, ScanEdit>, "isLive" | "edit">} [Kind=Pick<Review<unknown, ScanEdit>, "isLive" | "edit">]
 */
export class Reviewing {
  findings = new Findings();

  /**
   * @param {Kind} review
   * @param {Viewer} viewer
   */
  constructor(review, viewer, turns = new Turns()) {
    this.review = review;
    this.viewer = viewer;
    this.turns = turns;
  }

  show() {
    this.viewer.findings = this.findings.listed.map((finding) => this.asDrawn(finding));
    this.viewer.selectedId = this.findings.selectedId;
    this.viewer.redraw();
  }

  /**
   * Give a finding with the outline that the pictures show.
   * @param {Finding} finding
   */
  asDrawn(finding) {
    return finding;
  }

  /** @param {number | null | undefined} id */
  select(id, { goesThere = true } = {}) {
    const finding = this.findings.get(id);
    this.findings.selectedId = finding?.id ?? null;
    if (finding && goesThere) this.viewer.lookAt(this.viewer.grid.toVoxel(pointOf(finding)));
    this.show();
  }

  /**
   * @param {ScanEdit} edit
   * @param {EditOptions} [options]
   * @returns {Promise<Answer>}
   */
  async edit(edit, options) {
    return sayAnswer(await this.review.edit(edit, options));
  }

  /**
   * The selection stays on the finding, so that no later key or comment can reach another.
   * @param {Decision} decision
   */
  decide(decision) {
    const { selected } = this.findings;
    if (selected) this.decideOn([selected], decision);
  }

  /**
   * @param {Finding[]} findings
   * @param {Decision} decision
   */
  decideOn(findings, decision) {
    const ids = findings.map(({ id }) => id);
    return this.findings.expecting(ids, decision, this.edit({ kind: "decide", ids, decision }));
  }

  /**
   * Add a lesion, and select it. Nothing is selected meanwhile, so that what follows cannot reach another finding.
   * @param {Point} point_mm
   */
  async add(point_mm) {
    const before = this.findings.selectedId;
    await this.turns.hold(async () => {
      this.select(null);
      const { outcome, lesion } = await this.edit({ kind: "add", point_mm });
      if (outcome === "done") this.select(lesion);
    });
    if (!this.findings.selected && !this.turns.isHeld) this.select(before, { goesThere: false });
  }
}
