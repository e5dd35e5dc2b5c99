// The warnings above the pictures.
/** @import { Shelf } from "#page/common/draft.js" */
/** @import { DiskReview } from "#page/scan/disk-review.js" */
/** @import { LeftDraft } from "#page/scan/left-drafts.js" */
/** @import { Typed } from "#page/scan/texts.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { byId, element, fill } from "#page/common/dom.js";
import { say, showWarning, warning } from "#page/common/messages.js";
import { commentOn } from "#page/scan/fields.js";

// One of the first two always stands in a report on disk, so that the first edit moves nothing under the pointer.
const ON_DISK = "You opened this report from a file. Save downloads your decisions, and `mamip review` applies them.";
const OUT_OF_DATE =
  "The figures and the stage are out of date until you save, and `mamip review` applies your changes.";
const OUTLINES = "Correcting a segmentation needs `mamip open`.";

/**
 * Returns the function that shows the warnings.
 * @param {Workstation} station
 */
export function wireWarnings(station) {
  byId("restore-text").onclick = () => station.turns.take(() => station.edit({ kind: "restore_text" }));
  return () => {
    const { view, update, review } = station;
    const isOutOfDate = !review.isLive && update.progress.has_unsaved_edits;
    fill(byId("notices"), view.warnings, (text) => warning(text));
    byId("text-aside").hidden = !update.has_text_aside;
    if (!review.isLive) showWarning("out-of-date", `${isOutOfDate ? OUT_OF_DATE : ON_DISK} ${OUTLINES}`);
    document.body.classList.toggle("out-of-date", isOutOfDate);
    showRefusedTexts(station);
  };
}

/**
 * Show what Python says only once, until the reader closes it.
 * @param {string[]} notes
 */
export function showNotes(notes) {
  for (const note of notes) {
    const notice = warning(note, { Close: () => notice.remove() });
    byId("drafts").append(notice);
  }
}

/** @param {Workstation} station */
function showRefusedTexts(station) {
  const { refused } = station.texts;
  const items = refused.map((typed, n) => {
    const { field, text, refusal } = typed;
    const words = `Your text for ${field.name} could not be stored. ${refusal}`;
    const quotes = ` Yours is “${text}”. The stored text is “${field.stored()}”.`;
    return { n, words, quotes, choices: Object.keys(choicesFor(station, typed)) };
  });
  fill(byId("refused"), items, ({ n, words, quotes }) => {
    const notice = warning(words, choicesFor(station, refused[n]));
    notice.append(element("span", {}, quotes));
    return notice;
  });
}

/**
 * A comment whose finding is gone can go to the one that it was merged into, or else to the selected one.
 * @param {Workstation} station
 * @param {Typed} typed
 * @returns {Record<string, () => void>}
 */
function choicesFor(station, typed) {
  const { texts, findings } = station;
  const { id, whyGone } = typed.field;
  const giveUp = () => texts.giveUp(typed);
  if (!whyGone?.()) return { "Keep my text": () => texts.insist(typed), "Take the stored text": giveUp };
  const heir = findings.get(Number(id))?.merged_into ?? findings.selectedId;
  return {
    ...(heir && { [`Add it to lesion ${heir}`]: () => texts.move(typed, commentOn(station, heir)) }),
    "Drop my text": giveUp,
  };
}

/**
 * A draft that another report left is never shown as if it were stored, and never dropped unasked.
 * @param {LeftDraft} draft
 * @param {DiskReview} review
 * @param {string} run This report's.
 * @param {() => Shelf} shelf
 */
export function offerDraft({ file, values, isSpent, keys }, review, run, shelf) {
  const when = file.saved ? ` of ${new Date(file.saved).toLocaleString()}` : "";
  const whose = file.run === run ? "" : " for another analysis of this scan";
  const drop = () => {
    for (const key of keys) shelf().removeItem(key);
    notice.remove();
  };
  const notice = warning(`A draft${when}${whose} has changes that were never applied.`, {
    ...(values && { "Restore it": () => review.restore(values) && drop() }),
    "Save it as a file": () => say(review.download(file)),
    "Discard it": () => confirm("Discard that draft for good?") && drop(),
  });
  if (isSpent) drop();
  else byId("drafts").append(notice);
}
