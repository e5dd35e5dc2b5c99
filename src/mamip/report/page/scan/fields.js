// The texts that a reader can write.
/** @import { Field } from "#page/scan/texts.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */

/** @type {Record<string, string>} */
export const LETTER_TEXTS = {
  indication: "the indication",
  psa: "the PSA",
  conclusion: "the conclusion",
  reader: "the reader's name",
};

/**
 * @param {Workstation} station
 * @param {string} id
 * @returns {Field}
 */
export function letterText(station, id) {
  return {
    id,
    name: LETTER_TEXTS[id],
    stored: () => String(station.view.letter[id]),
    edit: (text) => ({ kind: "letter", fields: { [id]: text } }),
  };
}

/**
 * @param {Workstation} station
 * @param {number} id
 * @returns {Field}
 */
export function commentOn({ findings }, id) {
  return {
    id,
    name: `the comment on lesion ${id}`,
    stored: () => findings.get(id)?.remarks.comment ?? "",
    edit: (comment) => ({ kind: "remark", id, remarks: { comment } }),
    whyGone: () => findings.whyGone(id),
  };
}
