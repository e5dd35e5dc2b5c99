// The steps that follow a finished review.
/** @import { Workstation } from "#page/scan/workstation.js" */
import { byId, element } from "#page/common/dom.js";

/**
 * Put the buttons into the header. Returns the function that shows them.
 * @param {Workstation} station
 */
export function wireSigning(station) {
  const send = element("button", { id: "send", className: "primary" }, "Send to the PACS");
  send.onclick = () => station.turns.take(() => station.act({ action: "send" }));
  byId("signing").append(send);
  return () => {
    send.hidden = !station.update.can_send;
  };
}
