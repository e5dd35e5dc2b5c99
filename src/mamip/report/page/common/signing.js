// Signing and sending, as a scan's page and a comparison's both offer them.
/** @import { Step } from "#page/common/types.js" */
/** @import { SigningView } from "#page/protocol.js" */
import { byId, element, setText } from "#page/common/dom.js";
import { sayFault } from "#page/common/messages.js";

/** @typedef {{signing?: SigningView, saves_before_signing?: boolean, can_send?: boolean, send_failure?: string}} SigningUpdate */

/**
 * Show a dialog, which is removed when it closes.
 * @param {string} id
 * @param {(Node | string)[]} children
 */
export function openDialog(id, ...children) {
  const dialog = element("dialog", { id, onclose: () => dialog.remove() }, ...children);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Put the buttons into the header. Returns the function that shows them.
 * @param {() => SigningUpdate} latest Gives the latest update.
 * @param {(step: Step) => unknown} act
 * @param {() => string} describe Says in a sentence what would be signed.
 * @param {string} heading Heads the dialog, unless an amendment is signed.
 * @param {(goOn: () => void) => unknown} prepare Does what must come before the dialog.
 */
export function wireSignAndSend(latest, act, describe, heading, prepare = (goOn) => goOn()) {
  const sign = element("button", { id: "sign", hidden: true });
  const send = element("button", { id: "send", className: "primary", hidden: true }, "Send to the PACS");
  const beginSigning = () => {
    const { signing } = latest();
    if (document.getElementById("sign-dialog")) return; // the button was clicked twice
    if (signing?.obstacle) sayFault(signing.obstacle);
    else if (signing) askForSignature(signing, heading, describe(), act);
  };
  sign.onclick = () => prepare(beginSigning);
  send.onclick = () => act({ action: "send" });
  byId("signing").append(sign, send);
  let saidFailure = "";
  return () => {
    const { signing, saves_before_signing, can_send, send_failure = "" } = latest();
    sign.hidden = !signing || Boolean(signing.signature);
    sign.className = signing?.obstacle ? "" : "primary";
    sign.title = saves_before_signing ? "Save the review, and sign it" : (signing?.obstacle ?? "");
    setText(sign, signing?.amendment ? "Sign the amendment" : "Sign");
    byId("signing").title = [signing?.signature, signing?.amendment].join(" ").trim();
    send.hidden = !can_send;
    if (send_failure && send_failure !== saidFailure) sayFault(send_failure);
    saidFailure = send_failure;
  };
}

/**
 * What is signed is what the page showed when the dialog opened. Python refuses if that has changed since.
 * @param {SigningView} signing
 * @param {string} heading
 * @param {string} description
 * @param {(step: Step) => unknown} act
 */
function askForSignature({ shown, name, has_account, amendment }, heading, description, act) {
  const signer = element("input", { id: "signer", value: name, required: true, maxLength: 63, readOnly: has_account });
  const reason = element("textarea", { id: "sign-reason", required: true, maxLength: 1000, rows: 3 });
  const cancel = element("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const confirm = element("button", { id: "sign-confirm", className: "primary" }, "Sign");
  const form = element(
    "form",
    { method: "dialog" },
    element("h2", {}, amendment ? "Sign the amendment" : heading),
    element("p", {}, description),
    element("p", {}, amendment || "Any later change is an amendment, which needs a new signature."),
    amendment && labelled("Why was the report changed? The referrer reads this.", reason),
    labelled(has_account ? "Signed by" : "Your full name", signer),
    element("div", { className: "row" }, confirm, cancel),
  );
  form.style.cssText = "display: grid; gap: 10px; width: 440px; max-width: 100%";
  form.onsubmit = () => void act({ action: "sign", signing: { shown, name: signer.value, reason: reason.value } });
  const dialog = openDialog("sign-dialog", form);
}

/**
 * @param {string} words
 * @param {HTMLElement} field
 * @returns {HTMLElement}
 */
function labelled(words, field) {
  const label = element("label", {}, words, field);
  label.style.cssText = "display: grid; gap: 4px";
  return label;
}
