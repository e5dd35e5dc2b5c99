/** @import { Answer, EditOptions, Step } from "#page/common/types.js" */
/** @import { Decision, LesionView, Remarks, ScanEdit, Undoing } from "#page/protocol.js" */
/** @import { Finding, PageData, ScanReview, Update } from "#page/scan/types.js" */
/** @import { Viewer } from "#page/scan/viewer.js" */
import { say, sayAnswer, sayFault } from "#page/common/messages.js";
import { isBenign } from "#page/scan/findings.js";
import { EQUIVOCAL } from "#page/scan/groups.js";
import { pauseKeys } from "#page/scan/key-pause.js";
import { Reviewing } from "#page/scan/reviewing.js";
import { Texts } from "#page/scan/texts.js";

const TYPING_PAUSE_MS = 2000;

/**
 * Taking back may remove a lesion that was added, and a decision removes a marker.
 * @param {ScanEdit} edit
 */
const mayRemove = (edit) =>
  edit.kind === "decide" ? edit.ids[0] < 0 : ["undo", "redo", "discard"].includes(edit.kind);

/**
 * What a reader can do in a scan's own page.
 * @extends {Reviewing<ScanReview>}
 */
export class Workstation extends Reviewing {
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
    super(review, viewer);
    this.data = data;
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
    this.viewer.references = this.view.references;
    super.show();
    for (const showPanel of this.panels) showPanel();
  }

  /** @param {Finding} finding */
  asDrawn(finding) {
    return this.previewed.get(finding.id) ?? finding;
  }

  /** @param {number | null | undefined} id */
  select(id, { goesThere = true } = {}) {
    this.texts.flush();
    super.select(id, { goesThere });
  }

  /** @param {number} rows */
  step(rows) {
    this.select(this.findings.neighbour(rows)?.id);
  }

  nextToCheck() {
    const next = this.findings.nextOpen();
    if (next) this.select(next.id);
    else say("Nothing is left to check.");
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
    const answer = await super.edit(edit, options);
    this.#removing -= removals;
    if (answer.outcome !== "done") this.show(); // so that a control goes back to what holds
    return answer;
  }

  /** @param {Finding[]} findings */
  acceptOpen(findings) {
    const acceptable = this.findings.acceptableAmong(findings);
    if (acceptable.length) this.decideOn(acceptable, "accepted");
    else say("None of these is left to accept. Equivocal findings are accepted one by one.");
  }

  /**
   * Accept or reject what is still to check in a group, or take back all its decisions.
   * @param {string} key
   * @param {Decision} decision
   */
  decideOnGroup(key, decision) {
    const { findings } = this;
    const members = findings.groups.get(key) ?? [];
    if (decision === "accepted") return this.acceptOpen(members);
    const affected = members.filter((finding) => {
      return decision === "rejected"
        ? findings.isOpen(finding)
        : finding.origin !== "reader" && !findings.isOpen(finding);
    });
    if (affected.length) this.decideOn(affected, decision);
    else if (decision === "unreviewed") say("This group has no decision to take back.");
    else say(`Nothing in this group is left to ${key === EQUIVOCAL ? "decide" : "check"}.`);
  }

  /**
   * Hide a group's rows, or show them again.
   * @param {string} key
   */
  fold(key) {
    if (!this.findings.folded.delete(key)) this.findings.folded.add(key);
    this.show();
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
    if (!selected || !other || other.id === selected.id) return sayFault("To merge, click another lesion.");
    this.findings.expecting([other.id], "rejected", this.edit({ kind: "merge", id: selected.id, other: other.id }));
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
   * Save the review if nothing else keeps it from being signed.
   * @param {() => void} goOn It is not called if saving fails.
   */
  prepareSigning(goOn) {
    for (const apply of this.beforeSaving) apply();
    this.#onceTextsAreKept(async () => {
      if (this.update.saves_before_signing) {
        say("Saving…");
        if (sayAnswer(await this.review.save()).outcome !== "done") return;
      }
      goOn();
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
}
