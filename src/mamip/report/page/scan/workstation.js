/** @import { Answer, EditOptions, Step } from "#page/common/types.js" */
/** @import { Decision, LesionView, Point, Remarks, ScanEdit, Undoing } from "#page/protocol.js" */
/** @import { Finding, PageData, ScanReview, Update } from "#page/scan/types.js" */
/** @import { Viewer } from "#page/scan/viewer.js" */
import { say, sayAnswer, sayFault } from "#page/common/messages.js";
import { Turns } from "#page/common/turns.js";
import { Findings, isBenign, pointOf } from "#page/scan/findings.js";
import { pauseKeys } from "#page/scan/key-pause.js";
import { Texts } from "#page/scan/texts.js";

const TYPING_PAUSE_MS = 2000;

/**
 * Taking back may remove a lesion that was added, and a decision removes a marker.
 * @param {ScanEdit} edit
 */
const mayRemove = (edit) =>
  edit.kind === "decide" ? edit.ids[0] < 0 : ["undo", "redo", "discard"].includes(edit.kind);

/**
 * What a reader can do in a scan's page. Each action becomes an edit of the review, and the page changes only when an
 * update comes back. An action that depends on the selection is called through `turns`.
 */
export class Workstation {
  findings = new Findings();
  turns = new Turns();
  /** @type {Map<number, LesionView>} What Python says that the lesions would be at the slider's threshold. */
  previewed = new Map();
  /** @type {(() => void)[]} Each shows a part of the page. */
  panels = [];
  /** @type {(() => void)[]} Each applies what the reader has entered, and not yet confirmed. */
  beforeSaving = [];
  /** How many of the reader's edits are on their way that may take the selected finding away. */
  #removing = 0;

  /**
   * @param {PageData} data
   * @param {ScanReview} review
   * @param {Viewer} viewer
   * @param {Update} update The first one.
   */
  constructor(data, review, viewer, update) {
    this.data = data;
    this.review = review;
    this.viewer = viewer;
    this.update = update;
    this.findings.follow(update);
    this.texts = new Texts({
      send: (edit, options) => review.edit(edit, options).then(sayAnswer),
      seen: () => this.seen,
      onChange: () => this.show(),
      pauseMs: review.isLive ? TYPING_PAUSE_MS : 0,
    });
  }

  get view() {
    return this.update.view;
  }

  get seen() {
    return this.update.progress.seen;
  }

  /** @param {Update} update */
  follow(update) {
    const { selectedId } = this.findings;
    this.update = update;
    this.findings.follow(update);
    if (selectedId && !this.findings.selected && !this.#removing) pauseKeys(this.findings.whyGone(selectedId));
    this.texts.follow();
    this.show();
  }

  show() {
    const { viewer, findings } = this;
    viewer.findings = findings.listed.map((finding) => this.previewed.get(finding.id) ?? finding);
    viewer.selectedId = findings.selectedId;
    viewer.references = this.view.references;
    viewer.redraw();
    for (const showPanel of this.panels) showPanel();
  }

  /** @param {number | null | undefined} id */
  select(id, { goesThere = true } = {}) {
    const finding = this.findings.get(id);
    this.texts.flush();
    this.findings.selectedId = finding?.id ?? null;
    if (finding && goesThere) this.viewer.lookAt(this.viewer.grid.toVoxel(pointOf(finding)));
    this.show();
  }

  /** @param {number} rows */
  step(rows) {
    this.select(this.findings.neighbour(rows)?.id);
  }

  nextToCheck() {
    const next = this.findings.nextOpen();
    if (next) this.select(next.id);
    else say("Every finding is checked.");
  }

  /**
   * @param {ScanEdit} edit
   * @param {EditOptions} [options]
   * @returns {Promise<Answer>}
   */
  async edit(edit, options) {
    this.texts.finish();
    const removals = mayRemove(edit) ? 1 : 0;
    this.#removing += removals;
    const answer = sayAnswer(await this.review.edit(edit, options));
    this.#removing -= removals;
    if (answer.outcome !== "done") this.show(); // so that a control goes back to what holds
    return answer;
  }

  /**
   * The selection stays on the finding, so that no later key or comment can reach another.
   * @param {Decision} decision
   */
  decide(decision) {
    const { selected } = this.findings;
    if (selected) this.#decide([selected.id], decision);
  }

  /** @param {Finding[]} findings */
  acceptOpen(findings) {
    const ids = this.findings.acceptableAmong(findings).map(({ id }) => id);
    if (ids.length) this.#decide(ids, "accepted");
    else say("None of those can be accepted that way: each is decided, or is a candidate.");
  }

  /** @param {Partial<Remarks>} remarks */
  remark(remarks) {
    const { selected } = this.findings;
    if (!selected) return undefined;
    const answer = this.edit({ kind: "remark", id: selected.id, remarks });
    return isBenign(remarks.certainty) ? this.findings.expecting([selected.id], "accepted", answer) : answer;
  }

  /** @param {Finding | undefined} other */
  mergeWith(other) {
    const { selected } = this.findings;
    if (!selected || !other || other.id === selected.id) return sayFault("That is no other finding.");
    this.findings.expecting([other.id], "rejected", this.edit({ kind: "merge", id: selected.id, other: other.id }));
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

  /** @param {Undoing["kind"]} kind */
  takeBack(kind) {
    this.turns.hold(async () => {
      const { lesion } = await this.edit({ kind });
      const { findings } = this;
      const changed = findings.listed.find(({ id }) => id === lesion) ?? findings.selected ?? findings.listed[0];
      if (changed?.id !== findings.selectedId) this.select(changed?.id);
    });
  }

  save() {
    for (const apply of this.beforeSaving) apply();
    this.#onceTextsAreKept(() => {
      say("Saving…");
      this.review.save().then(sayAnswer);
    });
  }

  /**
   * Ask for a step such as signing or sending, once Python has all that the reader has entered.
   * @param {Step} step
   */
  act(step) {
    for (const apply of this.beforeSaving) apply();
    this.#onceTextsAreKept(() => this.review.act(step).then(sayAnswer));
  }

  /**
   * What is saved or sent is what the reader sees, so Python must first have taken every text.
   * @param {() => unknown} action
   */
  #onceTextsAreKept(action) {
    const { texts, turns } = this;
    const act = () => {
      const [refused] = texts.refused;
      if (refused) sayFault(`First choose which text to keep for ${refused.field.name}.`);
      else action();
    };
    texts.flush();
    if (texts.isAnswered) act();
    else turns.hold(() => texts.answered().then(act));
  }

  /**
   * @param {number[]} ids
   * @param {Decision} decision
   */
  #decide(ids, decision) {
    return this.findings.expecting(ids, decision, this.edit({ kind: "decide", ids, decision }));
  }
}
