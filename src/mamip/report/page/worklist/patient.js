// Lets the reader give a scan the patient and the date that its files lack.
/** @import { Row } from "#page/worklist/types.js" */
import { byId, inputById, setText } from "#page/common/dom.js";
import { ask, dialogById, onSubmit, openDialog } from "#page/worklist/server.js";

let scan = "";

/** @param {Row} row */
export function askForPatient(row) {
  scan = row.name;
  const isSigned = ["signed", "released", "sent"].includes(row.state);
  setText(byId("patient-scan"), row.file_name);
  setText(byId("patient-caution"), isSigned ? "If its report is signed, it will need a new signature." : "");
  Object.assign(inputById("patient-id"), { value: row.patient_id, disabled: !row.assignable.includes("patient_id") });
  inputById("patient-date").value = row.date;
  openDialog("patient-dialog");
}

onSubmit(byId("patient-form"), async () => {
  const { value, disabled } = inputById("patient-id");
  await ask("patient", { scan, patient_id: disabled ? null : value, date: inputById("patient-date").value });
  dialogById("patient-dialog").close();
});
