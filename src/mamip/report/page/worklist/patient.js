// Lets the reader give a scan the patient and the date that its files lack.
/** @import { KnownPatient, Row } from "#page/worklist/types.js" */
import { byId, inputById, setText } from "#page/common/dom.js";
import { ask, dialogById, onSubmit, openDialog } from "#page/worklist/server.js";

let [scan, idBefore] = ["", ""];

/** @param {Row} row */
export function askForPatient(row) {
  [scan, idBefore] = [row.name, row.patient_id];
  setText(byId("patient-known"), "");
  const isSigned = ["signed", "released", "sent"].includes(row.state);
  setText(byId("patient-scan"), row.file_name);
  setText(byId("patient-caution"), isSigned ? "If its report is signed, it will need a new signature." : "");
  Object.assign(inputById("patient-id"), { value: row.patient_id, disabled: !row.assignable.includes("patient_id") });
  inputById("patient-date").value = row.date;
  openDialog("patient-dialog");
}

/** Say whose ID is in the field. Gives the patients whom other scans name under it. */
async function showWhoseId() {
  const { value } = inputById("patient-id");
  /** @type {KnownPatient} */
  const { scan_count, people } = await ask("patient-with-id", { scan, patient_id: value });
  const scans = scan_count === 1 ? "1 other scan has" : `${scan_count || "No"} other scans have`;
  const words = `${scans} this ID${people.length ? `: ${people.join("; ")}` : ""}.`;
  if (value === inputById("patient-id").value) setText(byId("patient-known"), value.trim() && words);
  return people;
}

// A failure shows when the form is sent, which asks again.
byId("patient-id").oninput = () => showWhoseId().catch(() => {});

onSubmit(byId("patient-form"), async () => {
  const { value, disabled } = inputById("patient-id");
  const people = value === idBefore ? [] : await showWhoseId();
  if (people.length && !confirm(`ID ${value} belongs to ${people.join("; ")}. Is this a scan of that patient?`)) return;
  await ask("patient", { scan, patient_id: disabled ? null : value, date: inputById("patient-date").value });
  dialogById("patient-dialog").close();
});
