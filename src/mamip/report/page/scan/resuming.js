// What a served page takes up again when it has been loaded anew.
/** @import { Field, Left } from "#page/scan/texts.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { byId } from "#page/common/dom.js";
import { hasReloadedItself, throughReload } from "#page/common/served.js";
import { commentOn, letterText } from "#page/scan/fields.js";
import { pauseKeys } from "#page/scan/key-pause.js";

const OTHER_PATIENT = "You wrote it while this scan was filed under another patient.";
const OTHER_RUN = "The scan has been analysed again, so check that this is still the same lesion.";

/**
 * @typedef {object} Work
 * @property {string} patient
 * @property {string} run
 * @property {number | null} selectedId
 * @property {string | undefined} tab
 * @property {(Left & {id: Field["id"]})[]} texts Those that Python was not known to have.
 */

const tabButtons = () => [...byId("tabs").querySelectorAll("button")];

/** @param {Workstation} station */
export function resumeWork(station) {
  const work = throughReload("work", () => workIn(station));
  if (hasReloadedItself) pauseKeys("The page has reloaded, since the scan was corrected or analysed again.");
  if (!work) return;
  for (const { id, ...left } of work.texts) {
    const field = typeof id === "number" ? commentOn(station, id) : letterText(station, id);
    const doubt = doubtOn(field, work, station);
    station.texts.resume(field, doubt ? { ...left, refusal: doubt, isAside: true } : left);
  }
  if (hasReloadedItself && work.patient === station.data.patient) {
    if (work.selectedId && !station.findings.whyGone(work.selectedId)) station.select(work.selectedId);
    tabButtons()
      .find(({ value }) => value === work.tab)
      ?.click();
  }
  station.show();
}

/**
 * @param {Workstation} station
 * @returns {Work}
 */
function workIn({ data, view, findings, texts }) {
  return {
    patient: data.patient,
    run: view.run,
    selectedId: findings.selectedId,
    tab: tabButtons().find(({ ariaPressed }) => ariaPressed === "true")?.value,
    texts: texts.unkept.map(({ field, text, known, refusal, isAside }) => {
      return { id: field.id, text, known, refusal, isAside };
    }),
  };
}

/**
 * Say why a text may not belong in its field any more. In another run, only a comment that was carried over shows
 * that a finding is the same.
 * @param {Field} field
 * @param {Work} work
 * @param {Workstation} station
 */
function doubtOn(field, work, { data, view }) {
  if (work.patient !== data.patient) return OTHER_PATIENT;
  return typeof field.id === "number" && work.run !== view.run && !field.stored() ? OTHER_RUN : "";
}
