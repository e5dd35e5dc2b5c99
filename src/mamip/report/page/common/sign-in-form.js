// The forms that ask for a password. Each stands in a dialog, so the page behind it keeps all that was typed.
import { fetchWithToken, needsLogin } from "#page/common/credentials.js";
import { element } from "#page/common/dom.js";

export const NO_CONNECTION = needsLogin
  ? "There is no connection to mamip. Try again in a moment. If it lasts, tell whoever looks after mamip."
  : "There is no connection to mamip. Check that it is running, and try again.";

const STYLE = `
dialog.access { color-scheme: dark; width: 320px; padding: 28px; border: 1px solid #2a323e; border-radius: 8px;
  background: #171c24; color: #e4e8ee; font: 15px/1.4 system-ui, sans-serif; text-align: left; white-space: normal; }
dialog.access::backdrop { background: #0e1116; }
dialog.access form { display: grid; gap: 14px; }
dialog.access h1 { margin: 0; font-size: 20px; color: inherit; }
dialog.access p { margin: 0; color: #a9b4c4; }
dialog.access p[role=alert] { color: #ffcf70; }
dialog.access p:empty { display: none; }
dialog.access label { display: grid; gap: 4px; }
dialog.access form input, dialog.access form button { font: inherit; padding: 8px 10px; border: 1px solid #46536a;
  border-radius: 4px; background: #222a35; color: inherit; }
dialog.access form input:read-only { color: #a9b4c4; border-color: #2a323e; }
dialog.access form button { cursor: pointer; }
dialog.access form button[type=submit] { background: #1769aa; border-color: #1769aa; color: white; }
dialog.access a { color: #4cc2ff; }`;

/**
 * @param {string} label
 * @param {Partial<HTMLInputElement>} properties
 */
export function field(label, properties) {
  const input = element("input", { required: true, spellcheck: false, autocapitalize: "none", ...properties });
  return { input, label: element("label", {}, label, input) };
}

/** @param {string} login It is empty where the reader is to type it. */
export const loginField = (login) =>
  field("Login", { name: "username", autocomplete: "username", value: login, readOnly: Boolean(login) });

/** @param {string} label */
export const passwordField = (label) =>
  field(label, { name: "password", type: "password", autocomplete: "current-password" });

/**
 * Cover the page with a form, which Esc does not close. No key that is typed there reaches the page's shortcuts.
 * @param {string} title
 * @param {(Node | string)[]} contents
 * @param {() => Promise<string>} [submit] It gives what was wrong, if anything.
 * @returns {() => void} This takes the form away.
 */
export function showForm(title, contents, submit) {
  const fault = element("p", { role: "alert" });
  const form = element("form", { method: "post" }, element("h1", {}, title), ...contents, fault);
  const dialog = element("dialog", { className: "access", ariaLabel: title }, element("style", {}, STYLE), form);
  let isBusy = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy || !submit) return;
    [isBusy, fault.textContent] = [true, ""];
    fault.textContent = await submit();
    isBusy = false;
    if (fault.textContent) /** @type {HTMLInputElement | null} */ (form.querySelector("[type=password]"))?.select();
  };
  /** @param {KeyboardEvent} event */
  const keepKey = (event) => {
    event.stopImmediatePropagation();
    if (event.key === "Escape") event.preventDefault();
  };
  addEventListener("keydown", keepKey, true);
  dialog.onclose = () => dialog.isConnected && dialog.showModal();
  document.body.append(dialog);
  dialog.showModal();
  /** @type {HTMLElement | null} */ (form.querySelector("input:read-write"))?.focus();
  return () => {
    removeEventListener("keydown", keepKey, true);
    dialog.close();
    dialog.remove();
  };
}

/**
 * @param {string} address
 * @param {Record<string, string>} values
 * @returns {Promise<string>} What was wrong, if anything.
 */
export async function submitTo(address, values) {
  try {
    const response = await fetchWithToken(address, { method: "POST", body: JSON.stringify(values) });
    return response.ok ? "" : await response.text();
  } catch {
    return NO_CONNECTION;
  }
}

/**
 * @param {object} options
 * @param {string} options.title
 * @param {string} options.note
 * @param {string} options.login It is empty where anybody may sign in.
 * @param {() => unknown} options.onSignedIn
 * @param {Node[]} [options.below]
 */
export function showSignIn({ title, note, login, onSignedIn, below = [] }) {
  const [who, password] = [loginField(login), passwordField("Password")];
  const button = element("button", { type: "submit" }, "Sign in");
  return showForm(title, [element("p", {}, note), who.label, password.label, button, ...below], async () => {
    const fault = await submitTo("/.mamip/sign-in", { login: who.input.value, password: password.input.value });
    if (!fault) await onSignedIn();
    return fault;
  });
}
