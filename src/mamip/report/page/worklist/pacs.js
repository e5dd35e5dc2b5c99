// Searches the PACS and retrieves from it. On a laptop, it also sets the PACS up.
/** @import { FoundStudy, Pacs } from "#page/worklist/types.js" */
import { byId, element, inputById, setText, tableRow } from "#page/common/dom.js";
import { ask, changed, dialogById, onSubmit, openDialog, wordsOf } from "#page/worklist/server.js";

/** @type {Pacs} */
let pacs = { is_set_up: false, can_be_set_up: false, form: {}, problem: "" };
const settings = [...byId("set-up-form").querySelectorAll("input")];

/** @param {Pacs} now */
export function showPacs(now) {
  pacs = now;
  byId("open-pacs").hidden = !now.is_set_up && !now.can_be_set_up;
  setText(byId("open-pacs"), now.is_set_up ? "Search the PACS…" : "Connect to a PACS…");
  byId("change-pacs").hidden = !now.can_be_set_up;
}

function openSettings() {
  for (const input of settings) input.value = String(pacs.form[input.name] ?? "");
  showFieldsOfProtocol();
  dialogById("pacs-dialog").close();
  openDialog("set-up-dialog");
  byId("set-up-form").querySelector(".problem")?.append(pacs.problem);
}

/** Only the settings of the protocol that the address asks for are shown and sent. */
function showFieldsOfProtocol() {
  const isWeb = /^\s*https?:/i.test(settings[0].value);
  byId("for-web").hidden = !isWeb;
  byId("for-dimse").hidden = isWeb;
  for (const input of settings) input.disabled = Boolean(input.closest("[hidden]"));
}

/** @param {FoundStudy} found */
function rowOf({ study, name, is_known }) {
  const facts = [study.patient_id && `ID ${study.patient_id}`, study.birth_date && `born ${study.birth_date}`];
  const patient = element("div", {}, name, element("div", { className: "note" }, facts.filter(Boolean).join(" · ")));
  const known = element("div", { className: "note" }, is_known ? "In the worklist already" : "");
  const retrieve = element("button", { className: "retrieve" }, "Retrieve");
  retrieve.onclick = async () => {
    retrieve.disabled = true;
    try {
      await ask("pacs/retrieve", { study, with_earlier: inputById("with-earlier").checked });
      setText(retrieve, "On its way");
      setText(byId("pacs-status"), "Retrieve more, or close this window to follow the progress.");
    } catch (error) {
      retrieve.disabled = false;
      setText(byId("pacs-status"), wordsOf(error));
    }
    changed();
  };
  return tableRow(patient, study.date, study.accession, element("div", {}, study.description, known), retrieve);
}

/**
 * @param {number} count
 * @param {boolean} isCutShort
 */
function wordsForFound(count, isCutShort) {
  if (isCutShort) return `The PACS has more than these ${count} studies. Narrow the search to see the others.`;
  return count ? `Found ${count} PET ${count === 1 ? "study" : "studies"}.` : "The PACS has no such PET study.";
}

byId("open-pacs").onclick = () => (pacs.is_set_up ? openDialog("pacs-dialog") : openSettings());
byId("change-pacs").onclick = openSettings;
settings[0].oninput = showFieldsOfProtocol;

onSubmit(byId("set-up-form"), async (values) => {
  await ask("pacs/set-up", Object.fromEntries(values));
  dialogById("set-up-dialog").close();
  if (!settings[0].value.trim()) return;
  setText(byId("pacs-status"), "The PACS answers, and its settings are saved.");
  openDialog("pacs-dialog");
});

onSubmit(byId("pacs-form"), async (values) => {
  const [first, last] = [values.get("first_date") || null, values.get("last_date") || null];
  const search = { ...Object.fromEntries(values), first_date: first, last_date: last ?? first };
  byId("pacs-found").hidden = true;
  setText(byId("pacs-status"), "Searching…");
  /** @type {{found: FoundStudy[], is_cut_short: boolean}} */
  const { found, is_cut_short } = await ask("pacs/search", search).finally(() => setText(byId("pacs-status"), ""));
  byId("pacs-rows").replaceChildren(...found.map(rowOf));
  byId("pacs-found").hidden = !found.length;
  setText(byId("pacs-status"), wordsForFound(found.length, is_cut_short));
});
