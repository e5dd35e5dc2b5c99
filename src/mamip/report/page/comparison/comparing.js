/** @import { ComparedScan } from "#page/comparison/compared-scan.js" */
/** @import { ComparisonReview, PageData, Row, Side, Update } from "#page/comparison/types.js" */
/** @import { Decision, LinkEdit, MatchView, Seen } from "#page/protocol.js" */
import { say, sayAnswer, sayFault } from "#page/common/messages.js";
import { fixed } from "#page/common/numbers.js";
import { Turns } from "#page/common/turns.js";
import { colourOfChange } from "#page/comparison/changes.js";
import { History } from "#page/comparison/history.js";
import { LinkedViews } from "#page/comparison/linked-views.js";
import { statusOf } from "#page/scan/columns.js";
import { isToDecide, pointOf } from "#page/scan/findings.js";

/** @type {Side[]} */
export const SIDES = [0, 1];
export const SIDE_WORDS = ["Earlier", "Later"];

/** @param {Side} side */
export const otherSide = (side) => (side ? 0 : 1);

/** What a reader can do in a comparison's page. The matches and the response change only when an update comes back. */
export class Comparing {
  /** @type {(() => void)[]} Each shows a part of the page. */
  panels = [];
  /** @type {ComparedScan[]} */
  allScans = [];
  /** @type {{side: Side, id: number} | null} The lesion that the reader selected last. The keys act on it. */
  lead = null;
  /** Whether the next lesion that is selected becomes the lead's partner. */
  isLinking = false;
  turns = new Turns();
  /** @type {History} */
  history = new History(() => [...this.allScans, this]);
  /** @type {LinkedViews | undefined} */
  views;
  /** @type {Map<number, MatchView>[]} For each side, by lesion. */
  #matches = [];

  /**
   * @param {PageData} data
   * @param {ComparisonReview} review
   * @param {Update} update The first one.
   */
  constructor(data, review, update) {
    this.data = data;
    this.review = review;
    this.update = update;
    this.pairNumber = data.scans.length - 2;
  }

  get progress() {
    return this.update.progress;
  }

  get pair() {
    return this.update.view.pairs[this.pairNumber];
  }

  get scans() {
    return this.allScans.slice(this.pairNumber, this.pairNumber + 2);
  }

  get match() {
    return this.lead ? this.#matches[this.lead.side].get(this.lead.id) : undefined;
  }

  /** The lesion that is selected in each scan. */
  get chosen() {
    return SIDES.map((side) => {
      if (side === this.lead?.side) return this.lead.id;
      return this.isLinking ? undefined : this.match?.ids[side][0];
    });
  }

  /** @returns {Row[]} The matches, and then the findings that stand in none, with the equivocal ones first. */
  get rows() {
    const unmatched = SIDES.flatMap((side) => {
      const findings = this.scans[side].findings.listed.filter(({ id }) => !this.#matches[side].has(id));
      return findings.map((finding) => ({
        ids: /** @type {Row["ids"]} */ (side ? [[], [finding.id]] : [[finding.id], []]),
        change: isToDecide(finding) ? "equivocal" : "none",
        change_words: isToDecide(finding) ? "equivocal" : statusOf(finding).toLowerCase(),
        place: finding.place.words,
        cells: ["", "", fixed(finding.figures?.suv_max, 1), ""],
      }));
    });
    unmatched.sort((first, second) => Number(second.change === "equivocal") - Number(first.change === "equivocal"));
    return [...this.pair.matches, ...unmatched];
  }

  /** @param {ComparedScan} scan */
  sideOf(scan) {
    return scan === this.scans[0] ? 0 : 1;
  }

  /** @param {Row} row */
  holdsLead({ ids }) {
    return Boolean(this.lead && ids[this.lead.side].includes(this.lead.id));
  }

  /** @param {Update} update */
  follow(update) {
    this.update = update;
    this.#indexMatches();
    this.show();
  }

  show() {
    if (this.lead && this.scans[this.lead.side].findings.whyGone(this.lead.id)) this.lead = null;
    for (const [side, id] of this.chosen.entries()) this.scans[side].findings.selectedId = id ?? null;
    for (const scan of this.scans) scan.show();
    for (const showPanel of this.panels) showPanel();
  }

  /** @param {number} number */
  showPair(number) {
    this.views?.unlink();
    Object.assign(this, { pairNumber: number, lead: null, isLinking: false });
    this.#indexMatches();
    this.show();
    const viewers = this.scans.map(({ viewer }) => viewer);
    this.views = new LinkedViews(viewers, this.data.warps[number]);
    this.views.arrange();
    const [first] = this.rows;
    if (first) this.chooseRow(first);
  }

  /** @param {Row} row */
  chooseRow({ ids }) {
    const wanted = this.isLinking && this.lead ? otherSide(this.lead.side) : 1;
    const side = ids[wanted].length ? wanted : otherSide(wanted);
    this.choose(side, ids[side][0]);
  }

  /**
   * @param {Side} side
   * @param {number | null | undefined} id
   */
  choose(side, id, { goesThere = true } = {}) {
    const first = this.isLinking && id ? this.lead : null;
    if (first?.side === side) return sayFault("Click a lesion in the other scan, or press Esc to cancel the link.");
    Object.assign(this, { lead: id ? { side, id } : null, isLinking: false });
    if (first && id) {
      const [earlier, later] = side ? [first.id, id] : [id, first.id];
      this.edit({ kind: "link", pair: this.pair.key, earlier, later });
    }
    const ids = first ? this.chosen.with(first.side, first.id) : this.chosen;
    const findings = this.scans.map((scan, n) => scan.findings.get(ids[n]));
    const peaks = findings.flatMap((finding) => (finding ? [pointOf(finding)] : []));
    const [{ viewer }, finding] = [this.scans[side], findings[side]];
    this.views?.setMatched(peaks.length === 2 ? peaks : null);
    if (finding && goesThere) viewer.lookAt(viewer.grid.toVoxel(pointOf(finding)));
    this.show();
  }

  /** @param {number} steps */
  step(steps) {
    const { rows } = this;
    const row = rows[Math.max(rows.findIndex((each) => this.holdsLead(each)) + steps, 0)];
    if (row) this.chooseRow(row);
  }

  /** Select the next lesion of either scan that has no decision, going round the end of the table. */
  nextToCheck() {
    const lesions = this.rows.flatMap(({ ids }) => {
      return SIDES.toReversed().flatMap((side) => ids[side].map((id) => ({ side, id })));
    });
    const after = lesions.findIndex(({ side, id }) => side === this.lead?.side && id === this.lead.id) + 1;
    const next = [...lesions.slice(after), ...lesions.slice(0, after)].find(({ side, id }) => {
      const finding = this.scans[side].findings.get(id);
      return finding && this.scans[side].findings.isOpen(finding);
    });
    this.isLinking = false;
    if (next) this.choose(next.side, next.id);
    else say("Nothing is left to check in either scan.");
  }

  /**
   * Decide on the selected lesion of one scan. It becomes the lead, so that it stays selected if its match comes apart.
   * @param {Decision} decision
   * @param {Side | undefined} side
   */
  decide(decision, side = this.lead?.side) {
    const id = side === undefined ? undefined : this.chosen[side];
    if (side === undefined || !id) return;
    this.isLinking = false;
    this.choose(side, id, { goesThere: false });
    this.scans[side].decide(decision);
  }

  beginLink() {
    if (!this.lead) return;
    this.isLinking = true;
    this.show();
    const other = SIDE_WORDS[otherSide(this.lead.side)].toLowerCase();
    say(`Click the same lesion in the ${other} scan, in a picture or in the table. Esc cancels.`);
  }

  cancelLink() {
    if (!this.isLinking) return;
    this.isLinking = false;
    this.show();
    say("Nothing was linked.");
  }

  unlink() {
    if (this.lead) this.edit({ kind: "unlink", pair: this.pair.key, ...this.lead });
  }

  /** @param {Seen} seen */
  noteSeen(seen) {
    if (this.lead) this.edit({ kind: "seen", pair: this.pair.key, ...this.lead, seen });
  }

  /** @param {LinkEdit} edit */
  async edit(edit) {
    this.isLinking = false;
    sayAnswer(await this.history.record(this, () => this.review.edit(edit)));
    this.show();
  }

  /** @param {"undo" | "redo"} kind */
  takeBack(kind) {
    this.turns.hold(async () => {
      await this.history.settled();
      sayAnswer(await this.history.takeBack(kind));
      this.show();
    });
  }

  /** Take back all that is not saved, in the scans and in the links. */
  discard() {
    this.#inEach(({ review }) => review.edit({ kind: "discard" }));
  }

  /** Save the scans that have changed, and then the links, which writes the comparison's own files. */
  save() {
    say("Saving…");
    this.#inEach(({ review }) => review.save());
  }

  /**
   * Go through the scans with unsaved edits and then the links, until one refuses.
   * @param {(journal: ComparedScan | Comparing) => ReturnType<ComparisonReview["save"]>} action
   */
  #inEach(action) {
    this.turns.hold(async () => {
      await this.history.settled();
      for (const scan of this.allScans.filter(({ progress }) => progress.has_unsaved_edits)) {
        const answer = await action(scan);
        if (answer.outcome !== "done") return sayFault(`${scan.name}: ${answer.message}`);
      }
      sayAnswer(await action(this));
    });
  }

  #indexMatches() {
    const { matches } = this.pair;
    this.#matches = SIDES.map((side) => new Map(matches.flatMap((match) => match.ids[side].map((id) => [id, match]))));
    for (const [n, scan] of this.allScans.entries()) scan.outlines = this.update.view.scans[n].outlines;
    for (const side of SIDES) {
      this.scans[side].viewer.colourOf = ({ id, counts }) => {
        return colourOfChange(counts ? this.#matches[side].get(id)?.change : undefined);
      };
    }
  }
}
