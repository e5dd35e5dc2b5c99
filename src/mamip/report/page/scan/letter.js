// What the reader tells the referrer, and the Report tab.
/** @import { Workstation } from "#page/scan/workstation.js" */
import { buttonById, byId, inputById, selectById, setText, setValue } from "#page/common/dom.js";
import { say, sayFault, showWarning } from "#page/common/messages.js";
import { wireChoice, wireText } from "#page/scan/controls.js";
import { LETTER_TEXTS, letterText } from "#page/scan/fields.js";

/**
 * Returns the functions that show the letter's controls.
 * @param {Workstation} station
 */
export function wireLetter(station) {
  byId("copy").onclick = () => {
    navigator.clipboard.writeText(station.view.text).then(
      () => say("The text is copied."),
      () => sayFault("This browser does not allow copying by a button. Select the text, and press Ctrl+C."),
    );
  };
  return [
    ...Object.keys(LETTER_TEXTS).map((id) => wireLetterText(station, id)),
    ...["diffuse_marrow", "therapy_criteria"].map((id) => wireCheckbox(station, id)),
    wireChoice(
      station,
      selectById("t_category"),
      ({ value }) => station.edit({ kind: "letter", fields: { t_category: value || null } }),
      (list) => setValue(list, String(station.view.letter.t_category ?? "")),
    ),
    () => showReport(station),
  ];
}

/**
 * @param {Workstation} station
 * @param {string} id
 */
function wireLetterText(station, id) {
  const field = letterText(station, id);
  return wireText(station, /** @type {HTMLInputElement | HTMLTextAreaElement} */ (byId(id)), () => field);
}

/**
 * @param {Workstation} station
 * @param {string} id
 */
function wireCheckbox(station, id) {
  /** @param {HTMLInputElement} checkbox */
  const show = (checkbox) => {
    checkbox.checked = Boolean(station.view.letter[id]);
  };
  return wireChoice(
    station,
    inputById(id),
    ({ checked }) => station.edit({ kind: "letter", fields: { [id]: checked } }),
    show,
  );
}

/** @param {Workstation} station */
function showReport({ view, update, review }) {
  const isBehind = update.progress.has_unsaved_edits;
  const shown = view.revision ? `revision ${view.revision}` : "the lesions before any review";
  const words = review.isLive
    ? `The PDF shows ${shown}, without your latest changes. Save brings it up to date.`
    : `The PDF and this text show ${shown}. They change once \`mamip review\` has applied your decisions.`;
  showWarning("outdated", isBehind ? words : "");
  buttonById("copy").disabled = isBehind && !review.isLive;
  setText(byId("text"), view.text);
}
