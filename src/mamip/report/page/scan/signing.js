// The steps that follow a finished review, and its log.
/** @import { Workstation } from "#page/scan/workstation.js" */
import { byId, element } from "#page/common/dom.js";
import { wireSignAndSend } from "#page/common/signing.js";
import { showLog } from "#page/scan/log.js";

/**
 * Put the buttons into the header. Returns the function that shows them.
 * @param {Workstation} station
 */
export function wireSigning(station) {
  const { signing } = station.update;
  if (signing) {
    byId("signing").append(element("button", { id: "log", title: "Who did what, and when", onclick: showLog }, "Log"));
    if (signing.has_account) byId("reader").closest("label")?.style.setProperty("display", "none");
    if (signing.is_second_read) showAsSecondRead();
  }
  return wireSignAndSend(
    () => station.update,
    (step) => station.turns.take(() => station.act(step)),
    () => describe(station),
    "Sign the report",
    (goOn) => station.turns.take(() => station.prepareSigning(goOn)),
  );
}

/** A second read's address is one folder deeper than its scan's. */
function showAsSecondRead() {
  byId("worklist").setAttribute("href", "../../");
  byId("signing").prepend(element("a", { id: "second-read", href: "./" }, "Second read"));
}

/** @param {Workstation} station */
function describe({ view }) {
  const count = view.totals.lesion_count;
  const lesions = `${count || "no"} ${count > 1 ? "lesions" : "lesion"}`;
  return `You sign revision ${view.revision}, with ${lesions}${view.mitnm ? ` and the stage ${view.mitnm}` : ""}.`;
}
