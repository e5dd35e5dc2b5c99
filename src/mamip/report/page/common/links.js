// The links that lead from a served page back to the worklist, and on to the next scan.
import { byId } from "#page/common/dom.js";
import { served } from "#page/common/served.js";

/** Call this once the link to the worklist has its address. */
export function showLinks() {
  const [worklist, next] = ["worklist", "next-unread"].map((id) => /** @type {HTMLAnchorElement} */ (byId(id)));
  byId("links").hidden = !served;
  worklist.hidden = next.hidden = !served?.inWorklist;
  const [scan] = location.pathname.slice(worklist.pathname.length).split("/");
  next.href = `${worklist.href}.mamip/next-unread?after=${encodeURIComponent(decodeURIComponent(scan))}`;
}
