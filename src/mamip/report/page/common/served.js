// What a page does because `mamip open` serves it.
/** @import { Progress } from "#page/protocol.js" */
import { Connection } from "#page/common/connection.js";
import { needsLogin, withReader } from "#page/common/credentials.js";
import { embedded } from "#page/common/dom.js";
import { attempt } from "#page/common/draft.js";
import { isTextField } from "#page/common/focus.js";
import { plain, showWarning } from "#page/common/messages.js";
import { randomName } from "#page/common/numbers.js";
import { checkSession } from "#page/common/session.js";

/** @type {{inWorklist: boolean} | null} It is null in a page that was opened from disk. */
export const served = embedded("served");

const AFTER_RESTART = needsLogin
  ? "If the server was started again, you may have to sign in again."
  : "If mamip was started again, use the page that it opened.";
const NO_CONNECTION =
  "There is no connection to mamip, so nothing can be changed for now. Your work so far is kept, and what you type " +
  `stays in its field. The page keeps trying. ${AFTER_RESTART}`;

const RESTART = needsLogin ? "Ask whoever looks after mamip to start it again." : "Close mamip and start it again.";
const OTHER_PICTURES = `The images in this page do not belong to the current result. ${RESTART}`;

const WAITS_FOR_TYPING =
  "This scan has been corrected or analysed again. The page reloads when you stop typing, and keeps your text.";
const QUIET_MS = 3000;

let lastTypedAt = -QUIET_MS;
addEventListener("input", ({ target }) => {
  if (isTextField(target)) lastTypedAt = performance.now();
});

/** The stamp for which the page is loading itself again, if it is. */
let reloadingFor = "";
const lastReloadedFor = served && throughReload("stamp", () => reloadingFor);
export const hasReloadedItself = Boolean(lastReloadedFor);
/** @type {string} Undo takes back the edits that bear this name. */
const pageName = (served && throughReload("page", () => pageName)) || randomName();
/** @type {Map<string, string>} By the address of each connection that is lost. A comparison has several. */
const whyDisconnected = new Map();

/**
 * Keep a value from the moment that this tab leaves the page until it loads the page again. A tab that is duplicated
 * in between does not inherit it.
 * @template Value
 * @param {string} name
 * @param {() => Value} valueOnLeaving
 * @returns {Value | null} What the page left when it was last open in this tab.
 */
export function throughReload(name, valueOnLeaving) {
  const key = `mamip-${name}:${location.pathname}`;
  const left = attempt(() => JSON.parse(sessionStorage.getItem(key) ?? "null"));
  attempt(() => sessionStorage.removeItem(key));
  addEventListener("pagehide", () => attempt(() => sessionStorage.setItem(key, JSON.stringify(valueOnLeaving()))));
  return left ?? null;
}

/**
 * @template {{progress: Progress}} Update
 * @template Edit
 * @param {string} folder The address of the scan or comparison. By default it is this page's own.
 * @returns {Connection<Update, Edit>}
 */
export function connect(folder = "") {
  const address = new URL(`${folder}live?page=${pageName}`, location.href.replace(/^http/, "ws"));
  return new Connection({
    openSocket: () => new WebSocket(withReader(address)),
    ask: (question) => confirm(plain(question)),
    onConnection(isConnected, reason) {
      if (!isConnected) checkSession();
      if (isConnected) whyDisconnected.delete(folder);
      else whyDisconnected.set(folder, reason);
      const reasons = [...new Set(whyDisconnected.values())];
      document.body.classList.toggle("disconnected", reasons.length > 0);
      showWarning("connection", reasons.length ? [...reasons, NO_CONNECTION].join(" ").trim() : "");
    },
  });
}

/**
 * Load the page again, since its pictures are not those of what Python now holds. Nothing more is sent from this one:
 * it may be about another patient. A reader who is typing is left to finish.
 * @param {object} review
 * @param {string} stamp That of the pictures which are wanted.
 */
export function reloadPictures(review, stamp) {
  if (review instanceof Connection) review.stop();
  const waitMs = lastTypedAt + QUIET_MS - performance.now();
  if (waitMs > 0) {
    setTimeout(() => reloadPictures(review, stamp), waitMs);
    return showWarning("connection", WAITS_FOR_TYPING);
  }
  delete document.body.dataset.ready;
  document.body.inert = true;
  if (stamp === lastReloadedFor) return showWarning("connection", OTHER_PICTURES);
  reloadingFor = stamp;
  location.reload();
}

/**
 * Let the browser ask before the reader leaves with something that is not kept.
 * @param {() => boolean} isAtRisk
 */
export function guardLeaving(isAtRisk) {
  addEventListener("beforeunload", (event) => {
    if (!reloadingFor && isAtRisk()) event.preventDefault();
  });
}
