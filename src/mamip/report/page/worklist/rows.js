// Draws the table of scans.
/** @import { Row } from "#page/worklist/types.js" */
import { byId, element, tableRow } from "#page/common/dom.js";
import { keepInStep } from "#page/worklist/keyed.js";
import { askForPatient } from "#page/worklist/patient.js";
import { ask, attempt, say } from "#page/worklist/server.js";

const LONGEST_UNFOLDED = 100;

/** @param {(Node | string)[]} contents */
const note = (...contents) => element("div", { className: "note" }, ...contents);
/** @param {(Node | string)[]} contents */
const cell = (...contents) => element("td", {}, ...contents);

/** @param {Row[]} rows */
export function showRows(rows) {
  const placed = rows.map((row, position) => ({ row, continues: rows[position - 1]?.group === row.group }));
  keepInStep(byId("rows"), placed, ({ row, continues }) => rowOf(row, continues));
}

/**
 * @param {Row} row
 * @param {boolean} continues Whether the row above is the same patient's.
 */
function rowOf(row, continues) {
  const made = tableRow();
  made.append(patientCell(row), cell(row.date), cell(row.tracer), stageCell(row), lesionCell(row), stateCell(row));
  made.append(readerCell(row), comparisonCell(row));
  made.dataset.scan = row.name;
  made.classList.toggle("same-patient", continues);
  made.classList.toggle("opens", Boolean(row.address));
  made.addEventListener("click", ({ target }) => {
    const isControl = target instanceof Element && target.closest("a, button, details");
    if (row.address && !isControl && getSelection()?.isCollapsed) location.assign(row.address);
  });
  return made;
}

/** @param {Row} row */
function patientCell(row) {
  const title = row.patient_name || row.patient_id || row.file_name;
  const made = cell(row.address ? element("a", { href: row.address }, title) : title);
  if (row.is_sample) made.append(element("span", { className: "badge" }, "Simulated sample"));
  const facts = [
    row.patient_name && row.patient_id && `ID ${row.patient_id}`,
    row.birth_date && `born ${row.birth_date}`,
    row.patient_id && row.assignable.includes("patient_id") && row.file_name,
  ];
  made.append(note(facts.filter(Boolean).join(" · ")));
  if (row.is_sample) {
    const onclick = () => attempt(() => ask("remove-sample", { scan: row.name }));
    made.append(note(element("button", { className: "link", onclick }, "Remove the sample")));
  }
  if (row.assignable.length) {
    const words = row.assignable.includes("patient_id") ? "patient and date" : "date";
    const verb = row.patient_id && row.date ? "Correct the" : "Give it a";
    made.append(note(element("button", { className: "link", onclick: () => askForPatient(row) }, `${verb} ${words}`)));
  }
  return made;
}

/** @param {Row} row */
function stageCell({ stage, stage_note, warnings, address }) {
  if (!address) return cell(element("div", { className: "caution" }, warnings));
  const remarks = foldedIfLong(stage_note, "note", "What is uncertain in this stage");
  return cell(element("div", {}, stage), remarks, foldedIfLong(warnings, "caution", "Warnings"));
}

/**
 * @param {string} text
 * @param {string} className
 * @param {string} heading
 */
function foldedIfLong(text, className, heading) {
  if (text.length <= LONGEST_UNFOLDED) return element("div", { className }, text);
  return element("details", { className }, element("summary", {}, heading), text);
}

/** @param {Row} row */
function lesionCell({ lesion_count, volume_ml }) {
  if (lesion_count === null) return cell();
  return cell(String(lesion_count), note(lesion_count && volume_ml !== null ? `${volume_ml.toFixed(1)} mL` : ""));
}

/** @param {Row} row */
function stateCell(row) {
  const state = element("div", {}, row.state_words);
  state.dataset.state = row.state;
  return cell(state, note(row.state_note), element("div", { className: "caution" }, row.problem));
}

/** @param {Row} row */
function readerCell({ readers, open_by, second_read_address }) {
  const made = cell(element("div", {}, readers.join("; ")));
  if (open_by) made.append(element("div", { className: "caution" }, `${open_by} has it open`));
  if (second_read_address) made.append(note(element("a", { href: second_read_address }, "Second read")));
  return made;
}

/** @param {Row} row */
function comparisonCell(row) {
  const lines = row.comparisons.map(({ date, address, objection, response }) => {
    const link = element("a", { href: address, className: "comparison", title: `Compare with ${date}` }, date);
    link.onclick = () => say("Opening the comparison. The first time, the two scans must be aligned.");
    return element("div", {}, link, element("div", {}, response), note(objection && `though ${objection}`));
  });
  return cell(...lines);
}
