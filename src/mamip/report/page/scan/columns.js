// The columns of the table of findings.
/** @import { Finding, PageData, State } from "#page/scan/types.js" */
import { fixed } from "#page/common/numbers.js";
import { isToCheck, isToDecide, labelOf, stateOf } from "#page/scan/findings.js";

/**
 * @typedef {object} Column
 * @property {string} name
 * @property {(finding: Finding) => string} text
 * @property {(finding: Finding) => number | string} key It is what the column sorts by.
 * @property {boolean} isWords
 * @property {(finding: Finding) => string} [hint]
 * @property {string} [meaning] It is shown when the pointer rests on the heading.
 */

/** Where the table is narrow, these give way in this order. The selected finding's controls show most of them. */
const LESSER = ["TLA", "SUVpeak", "SUVmean", "Expression", "Score"];
/** In pixels. A site wraps where it has less room than it needs. */
const [NARROWEST_SITE, AMPLE_SITE] = [90, 150];

const MEANINGS = {
  score: "How sure the model is that this is a lesion, from 0 to 1.",
  expression: "The PSMA expression score of PROMISE, from 0 to 3.",
  tla: "Total lesion activity: the volume in mL times SUVmean.",
};

/** @type {Record<State, string>} */
const STATE_WORDS = {
  open: "To check",
  accepted: "Accepted",
  rejected: "Rejected",
  candidate: "Unlikely",
  "first-read": "First read only",
};

/**
 * @param {string} name
 * @param {number} digits
 * @param {(finding: Finding) => number | null | undefined} figureOf
 * @returns {Column}
 */
function figures(name, digits, figureOf) {
  return { name, text: (x) => fixed(figureOf(x), digits), key: (x) => figureOf(x) ?? -1, isWords: false };
}

/**
 * @param {string} name
 * @param {(finding: Finding) => string} text
 * @returns {Column}
 */
const words = (name, text) => ({ name, text, key: text, isWords: true });

/** @param {Finding} finding */
export function statusOf(finding) {
  if (!finding.figures) return "Marked";
  if (isToDecide(finding)) return isToCheck(finding) ? "To decide" : "Equivocal";
  if (finding.is_benign) return "Benign";
  return finding.origin === "reader" && finding.counts ? "Added" : STATE_WORDS[stateOf(finding)];
}

/** @param {Finding} finding */
function foundBy({ origin, in_first_read }) {
  if (origin === "reader") return "Reader";
  if (origin === "first_read") return "First read";
  return in_first_read ? "Both" : "Only mamip";
}

/**
 * Where mamip was the second reader of another model's findings, which of the two alone found one.
 * @param {string} model
 * @returns {Column}
 */
function onlyBy(model) {
  const texts = { proposals: `Only ${model}`, second_reader: "Only mamip" };
  const hints = {
    proposals: "mamip's model, the second reader, did not find it.",
    second_reader: `${model} did not find it. It counts once you accept it.`,
  };
  const column = words("Found by", ({ found_only_by }) => (found_only_by ? texts[found_only_by] : ""));
  return { ...column, hint: ({ found_only_by }) => (found_only_by ? hints[found_only_by] : "") };
}

/**
 * It stands on a line of its own, under the columns.
 * @param {Finding} finding
 */
export function commentOf({ figures, place, remarks }) {
  const atEdge = figures?.touches_edge ? "It reaches the edge of the scan, and may be larger." : "";
  return [place.caution, atEdge, remarks.comment].filter(Boolean).join(" ");
}

/**
 * @param {PageData} data
 * @param {Finding[]} findings
 * @returns {Column[]}
 */
export function columnsOf(data, findings) {
  return [
    { name: "#", text: labelOf, key: ({ id }) => Math.abs(id), isWords: false },
    words("Status", statusOf),
    ...(data.firstRead ? [words("Found by", foundBy)] : []),
    ...(findings.some(({ found_only_by }) => found_only_by) ? [onlyBy(data.model)] : []),
    { ...figures("Score", 2, (finding) => finding.score), meaning: MEANINGS.score },
    figures("SUVmax", 1, (finding) => finding.figures?.suv_max),
    figures("mL", 2, (finding) => finding.figures?.volume_ml),
    words("Site", (finding) => finding.place.words),
    { ...figures("Expression", 0, (finding) => finding.expression_score), meaning: MEANINGS.expression },
    figures("SUVmean", 1, (finding) => finding.figures?.suv_mean),
    figures("SUVpeak", 1, (finding) => finding.figures?.suv_peak),
    { ...figures("TLA", 1, (finding) => finding.figures?.tla), meaning: MEANINGS.tla },
  ];
}

/**
 * Give each column's track in a row's grid, or null for one that there is no room for.
 * @param {Column[]} columns
 * @param {number[]} widths What each needs for its longest text.
 * @param {number} room
 */
export function tracksOf(columns, widths, room) {
  const needs = new Map(columns.map((column, n) => [column, column.name === "Site" ? AMPLE_SITE : widths[n]]));
  for (const lesser of LESSER.flatMap((name) => columns.filter((column) => column.name === name))) {
    if ([...needs.values()].reduce((sum, width) => sum + width) > room) needs.delete(lesser);
  }
  return columns.map((column, n) => {
    if (!needs.has(column)) return null;
    if (column.name === "Site") return `minmax(${NARROWEST_SITE}px, 1fr)`;
    return column.isWords ? `minmax(0, ${widths[n]}px)` : `${widths[n]}px`;
  });
}
