// The page on which a second read is taken, given or withdrawn.
import { byId } from "#page/common/dom.js";
import { showWarning } from "#page/common/messages.js";
import { post } from "#page/common/requests.js";

const WITHDRAW = "Withdraw the second read? Its work is set aside, and its reader can then see the first read.";

/** @param {HTMLFormElement} form */
async function submit(form) {
  if (form.id === "withdraw" && !confirm(WITHDRAW)) return;
  document.body.inert = true;
  try {
    await post(form.id === "withdraw" ? "withdraw" : "begin", Object.fromEntries(new FormData(form)));
    location.assign(form.id === "take" ? "report.html" : location.href);
  } catch (error) {
    showWarning("problem", /** @type {Error} */ (error).message);
  } finally {
    document.body.inert = false;
  }
}

for (const form of document.forms) {
  form.onsubmit = (event) => {
    event.preventDefault();
    byId("problem").hidden = true;
    submit(form);
  };
}
