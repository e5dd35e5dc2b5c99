// What the reviews of pages on disk share.
/** @import { Draft } from "#page/common/draft.js" */
/** @import { Answer } from "#page/common/types.js" */
/** @import { Progress } from "#page/protocol.js" */

/** @type {Answer} */
export const NEEDS_MAMIP_OPEN = {
  outcome: "refused",
  message: "Correcting a segmentation needs `mamip open`. In this file you can accept, reject, name, comment and mark.",
};

/**
 * @param {Draft} draft
 * @returns {Progress}
 */
export function progressOf(draft) {
  return {
    seen: 0,
    has_unsaved_edits: Object.keys(draft.changes).length > 0,
    undo: draft.done.at(-1)?.name ?? null,
    redo: draft.undone.at(-1)?.name ?? null,
  };
}

/**
 * Say so with an answer, if the browser could not store the edit.
 * @param {Answer} answer
 * @param {Draft} draft
 * @returns {Answer}
 */
export function withStorageFault(answer, draft) {
  const fault = "This browser cannot remember your changes, so press Save before you close the page.";
  return draft.isKept ? answer : { ...answer, message: `${answer.message} ${fault}` };
}
