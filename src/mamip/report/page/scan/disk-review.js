/** @import { Shelf, Values } from "#page/common/draft.js" */
/** @import { Answer, EditOptions } from "#page/common/types.js" */
/** @import { Decision, LesionView, Point, Remarks, ScanEdit, ScanView } from "#page/protocol.js" */
/** @import { Marked } from "#page/scan/decisions.js" */
/** @import { DecisionsFile, Marker, PageData, ScanReview, Update } from "#page/scan/types.js" */
import { attempt, Draft, keptUnder } from "#page/common/draft.js";
import { randomName } from "#page/common/numbers.js";
import { NEEDS_MAMIP_OPEN, progressOf, withStorageFault } from "#page/common/on-disk.js";
import * as decisions from "#page/scan/decisions.js";
import { isBenign, isToCheck, statusAfter } from "#page/scan/findings.js";
import { BEGINNINGS, draftKey, valuesPrefix } from "#page/scan/left-drafts.js";

/** @typedef {Pick<PageData, "scan" | "title" | "sites" | "regions">} Facts */

const DECIDED = { accepted: "Accepted", rejected: "Rejected", unreviewed: "Took back the decision on" };
/** @type {LesionView["place"]} */
const NO_PLACE = { site: null, region: null, side: null, uncertain: false, words: "", caution: "" };
/** @type {Omit<Marker, "id" | "label" | "point_mm" | "remarks" | "place" | "expression_score">} */
const UNMEASURED = {
  origin: "reader",
  status: "accepted",
  undecided_status: "rejected",
  counts: true,
  redrawn: false,
  score: null,
  in_first_read: null,
  found_only_by: null,
  equivocal: false,
  is_benign: false,
  merged_into: null,
  measured_expression_score: null,
  figures: null,
  threshold: null,
  runs: [],
};

/**
 * The review in a report on disk. It collects what the reader says for `mamip review`, and shows that beside the
 * figures that Python saved.
 * @implements {ScanReview}
 */
export class DiskReview {
  isLive = false;
  #facts;
  #saved;
  #shelf;
  #download;
  #draft;
  /** @type {DecisionsFile} */
  #beginning;
  #downloadedAt = 0;
  /** @type {(update: Update) => void} */
  #onUpdate = () => {};

  /**
   * @param {Facts} facts
   * @param {ScanView} saved
   * @param {() => Shelf} shelf
   * @param {(name: string, content: object) => void} download
   */
  constructor(facts, saved, shelf, download) {
    this.#facts = facts;
    this.#saved = saved;
    this.#shelf = shelf;
    this.#download = download;
    this.#beginning = { ...decisions.unchangedFile(facts.scan, saved), draft: randomName() };
    const savedValues = decisions.valuesIn(this.#beginning);
    this.#draft = new Draft(shelf, valuesPrefix(this.#beginning), (name) => savedValues[name]);
  }

  get isAtRisk() {
    return !this.#draft.isKept && !this.#isDownloaded;
  }

  get #isDownloaded() {
    return this.#downloadedAt >= this.#draft.changedAt;
  }

  /** @param {(update: Update) => void} onUpdate */
  start(onUpdate) {
    this.#onUpdate = onUpdate;
    this.followOtherTabs();
  }

  followOtherTabs() {
    this.#draft.followOtherTabs();
    this.#downloadedAt = Math.max(this.#downloadedAt, this.#keptBeginning()?.downloadedAt ?? 0);
    this.#tell();
  }

  /**
   * @param {ScanEdit} edit
   * @param {EditOptions} [options]
   */
  async edit(edit, options) {
    return this.#answered(this.#apply(edit, options?.gesture));
  }

  /**
   * Take over the edits of a draft that another report left. Returns whether the browser now keeps them here.
   * @param {Values} values
   */
  restore(values) {
    this.#answered(this.#draft.change("Restored the draft", values));
    return this.#draft.isKept;
  }

  async preview() {
    return NEEDS_MAMIP_OPEN;
  }

  async act() {
    return NEEDS_MAMIP_OPEN;
  }

  /** @returns {Promise<Answer>} */
  async save() {
    this.#draft.followOtherTabs();
    this.#downloadedAt = Math.max(Date.now(), this.#draft.changedAt);
    this.#keepBeginning();
    const saved = new Date(this.#downloadedAt).toISOString();
    const step = this.download({ ...decisions.withValues(this.#beginning, this.#draft.changes), saved });
    this.#tell();
    return { outcome: "done", message: `Your decisions are downloaded. ${step}` };
  }

  /**
   * Download a decisions file. Returns a sentence on how to apply it.
   * @param {DecisionsFile} file
   */
  download(file) {
    const name = `decisions-${this.#facts.title}.json`;
    this.#download(name, file);
    return `To apply the file, run \`mamip review SCAN_FOLDER ${name}\`.`;
  }

  /**
   * @param {ScanEdit} edit
   * @param {string | undefined} gesture
   * @returns {Answer}
   */
  #apply(edit, gesture) {
    switch (edit.kind) {
      case "undo":
      case "redo":
      case "discard":
        return this.#draft.takeBack(edit.kind);
      case "decide":
        return edit.ids[0] < 0
          ? this.#decideOnMarker(edit.ids[0], edit.decision)
          : this.#decide(edit.ids, edit.decision);
      case "remark":
        return this.#remark(edit.id, edit.remarks, gesture);
      case "add":
        return this.#mark(edit.point_mm);
      case "letter":
        return this.#draft.change(changeOf(edit.fields), decisions.letterValues(edit.fields), { gesture });
      default:
        return NEEDS_MAMIP_OPEN;
    }
  }

  /**
   * @param {number[]} ids
   * @param {Decision} decision
   * @returns {Answer}
   */
  #decide(ids, decision) {
    if (
      decision === "unreviewed" &&
      this.#saved.lesions.some(({ id, origin }) => id === ids[0] && origin === "reader")
    ) {
      return this.#decide(ids, "accepted"); // one that a reader added has no undecided state
    }
    const values = Object.assign({}, ...ids.map((id) => decisions.findingValues(id, { decision })));
    if (ids.length > 1) return this.#draft.change(`${DECIDED[decision]} ${ids.length} lesions`, values);
    return this.#draft.change(`${DECIDED[decision]} lesion ${ids[0]}`, values, { lesion: ids[0] });
  }

  /**
   * @param {number} id
   * @param {Decision} decision
   * @returns {Answer}
   */
  #decideOnMarker(id, decision) {
    if (decision === "accepted") return { outcome: "done", message: "A marked lesion is accepted already." };
    return this.#draft.change("Removed a marker", { [`marker/${id}`]: null }, { lesion: id });
  }

  /**
   * @param {number} id
   * @param {Partial<Remarks>} remarks
   * @param {string | undefined} gesture
   * @returns {Answer}
   */
  #remark(id, remarks, gesture) {
    const about = { gesture, lesion: id };
    if (id > 0) {
      const accepts = isBenign(remarks.certainty) && this.#draft.value(`finding/${id}/decision`) === "unreviewed";
      const values = decisions.findingValues(id, accepts ? { ...remarks, decision: "accepted" } : remarks);
      return this.#draft.change(`${changeOf(remarks)} of lesion ${id}`, values, about);
    }
    /** @type {Marked | null} */
    const marked = this.#draft.value(`marker/${id}`);
    if (!marked) return { outcome: "refused", message: "That marker has been removed." };
    const remarked = { ...marked, remarks: { ...marked.remarks, ...remarks } };
    return this.#draft.change(`${changeOf(remarks)} of a marker`, { [`marker/${id}`]: remarked }, about);
  }

  /** @param {Point} point_mm */
  #mark(point_mm) {
    const id = -Math.max(Date.now(), this.#draft.changedAt + 1);
    const marker = { [`marker/${id}`]: { point_mm, remarks: decisions.NO_REMARKS } };
    return this.#draft.change("Marked a missed lesion, which `mamip review` will segment", marker, { lesion: id });
  }

  /** @param {Answer} answer */
  #answered(answer) {
    if (this.#draft.changedAt) this.#keepBeginning();
    this.#tell();
    return withStorageFault(answer, this.#draft);
  }

  #keptBeginning() {
    return keptUnder(this.#shelf, BEGINNINGS).get(draftKey(this.#beginning));
  }

  /** All tabs that add to one draft give it one name. */
  #keepBeginning() {
    this.#beginning.draft = this.#keptBeginning()?.file.draft ?? this.#beginning.draft;
    const kept = JSON.stringify({ file: this.#beginning, downloadedAt: this.#downloadedAt });
    attempt(() => this.#shelf().setItem(BEGINNINGS + draftKey(this.#beginning), kept));
  }

  #tell() {
    const { changes } = this.#draft;
    const lesions = [
      ...this.#saved.lesions.map((lesion) =>
        withFields(lesion, decisions.findingFields(changes, lesion.id), this.#facts),
      ),
      ...decisions.markersIn(changes).map(([id, marked], n) => markerOf(id, `+${n + 1}`, marked, this.#facts)),
    ];
    const letter = { ...this.#saved.letter, ...decisions.letterFields(changes) };
    const progress = progressOf(this.#draft);
    const unapplied = this.#isDownloaded ? "Downloaded, not applied yet" : "Not saved";
    this.#onUpdate({
      view: { ...this.#saved, lesions, letter, to_check: lesions.filter(isToCheck).length },
      whole: true,
      removed: [],
      progress,
      state_words: progress.has_unsaved_edits ? unapplied : "",
      can_send: false,
      has_text_aside: false,
      earlier: [],
      notes: [],
    });
  }
}

/** @param {object} fields */
const changeOf = (fields) => `Changed the ${Object.keys(fields)[0].replaceAll("_", " ")}`;

/**
 * A saved lesion with what the reader has said of it since. Its figures stay the saved ones.
 * @param {LesionView} lesion
 * @param {Values} fields
 * @param {Facts} facts
 * @returns {LesionView}
 */
function withFields(lesion, fields, facts) {
  if (!Object.keys(fields).length) return lesion;
  const { decision, ...said } = fields;
  const status = decision ? statusAfter(lesion, decision) : lesion.status;
  const remarks = { ...lesion.remarks, ...said };
  const isRenamed = ["site", "region", "side"].some((name) => name in said);
  const stands = status === "accepted" || status === "proposed";
  const is_benign = stands && isBenign(remarks.certainty);
  return {
    ...lesion,
    status,
    is_benign,
    counts: stands && !is_benign,
    remarks,
    place: isRenamed ? asNamed(remarks, lesion.place, facts) : lesion.place,
    expression_score: remarks.expression_score ?? lesion.measured_expression_score,
  };
}

/**
 * @param {number} id
 * @param {string} label
 * @param {Marked} marked
 * @param {Facts} facts
 * @returns {Marker}
 */
function markerOf(id, label, { point_mm, remarks }, facts) {
  return {
    ...UNMEASURED,
    id,
    label,
    point_mm,
    remarks,
    place: asNamed(remarks, NO_PLACE, facts),
    expression_score: remarks.expression_score,
  };
}

/**
 * Repeat the reader's own words for a place. Where they have named only a side, the saved place stands beside it.
 * @param {Remarks} remarks
 * @param {LesionView["place"]} saved
 * @param {Facts} facts
 */
function asNamed(remarks, saved, { sites, regions }) {
  const { site, region } = remarks.site ? remarks : saved;
  const named = remarks.side === "unknown" ? null : remarks.side;
  const side = remarks.side ? named : saved.side;
  const words = [regions[region ?? ""]?.words ?? sites[site ?? ""], named].filter(Boolean).join(", ");
  return { site, region, side, words, uncertain: saved.uncertain && !remarks.site, caution: site ? "" : saved.caution };
}
