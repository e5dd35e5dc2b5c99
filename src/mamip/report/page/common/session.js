// A reader's session in a department's worklist: it shows who is signed in, and asks again when the session has ended.
import { fetchWithToken, needsLogin, reader, SESSION_ADDRESS } from "#page/common/credentials.js";
import { element } from "#page/common/dom.js";
import { field, loginField, passwordField, showForm, showSignIn, submitTo } from "#page/common/sign-in-form.js";

const CHECK_MS = 30_000;
const ACTIVITY_MS = 20_000;
const LAST_READER = "mamip-reader";
const IS_KEPT = "Your session has ended. Nothing that you typed is lost: sign in, and go on where you were.";

/** @typedef {{name: string | null, takes_passwords: boolean}} State */

/** @type {(() => void) | null} It is there while the page is covered. */
let uncover = null;
/** @type {(() => void)[]} */
const waiting = [];
let [asked, answered] = [0, 0];
let activeAt = performance.now();

/**
 * Ask whether the session still holds, and cover the page if it does not.
 * @param {"GET" | "POST"} [method] A POST also says that the reader is at work.
 */
export async function checkSession(method = "GET") {
  if (!needsLogin) return;
  const number = ++asked;
  const state = await stateOfSession(method).catch(() => null);
  if (!state || number < answered) return;
  answered = number;
  if (state.name === null) {
    uncover ??= cover(state.takes_passwords ? askForPassword : pointToSingleSignOn);
    return;
  }
  showAccount(state.name, state.takes_passwords);
  uncover?.();
  uncover = null;
  for (const resolve of waiting.splice(0)) resolve();
}

/** Wait until the page's reader is signed in, asking for the password if need be. */
export async function whenSignedIn() {
  await checkSession();
  if (uncover) await new Promise((resolve) => waiting.push(() => resolve(null)));
}

/**
 * A proxy with single sign-on answers by itself once its session has ended.
 * @param {string} method
 * @returns {Promise<State | null>}
 */
async function stateOfSession(method) {
  const response = await fetchWithToken(SESSION_ADDRESS, { method, redirect: "manual" });
  if (response.type === "opaqueredirect" || response.status === 401) return { name: null, takes_passwords: false };
  return response.ok ? response.json() : null;
}

/**
 * The tab's title and a print of the page would still name the patient, so they are covered too.
 * @param {() => () => void} show It shows a form, and gives the function that takes it away.
 */
function cover(show) {
  const [title, hideForm] = [document.title, show()];
  const unprinted = element("style", { media: "print" }, "body { display: none !important; }");
  document.title = "mamip: sign in again";
  document.head.append(unprinted);
  return () => {
    hideForm();
    unprinted.remove();
    document.title = title;
  };
}

function askForPassword() {
  const below = [element("a", { href: "/" }, "Sign in as somebody else")];
  return showSignIn({ title: "Sign in again", note: IS_KEPT, login: reader, onSignedIn: checkSession, below });
}

function pointToSingleSignOn() {
  const link = element("a", { href: "/", target: "_blank" }, `Sign in as ${reader} in a new tab, and come back here`);
  return showForm("Sign in again", [element("p", {}, IS_KEPT), link]);
}

/**
 * @param {string} name
 * @param {boolean} takesPasswords
 */
function showAccount(name, takesPasswords) {
  const place = document.getElementById("account");
  if (!place || place.firstChild?.textContent === name) return;
  place.replaceChildren(name);
  if (!takesPasswords) return;
  const change = element("button", { onclick: changePassword, title: "Change your password" }, "Password");
  place.append(" ", change, " ", element("button", { onclick: signOut }, "Sign out"));
}

async function signOut() {
  const fault = await submitTo("/.mamip/sign-out", {});
  if (fault) return alert(`You are still signed in. ${fault}`);
  await checkSession(); // the page is covered, in case the reader stays for text that is not kept yet
  location.assign("/");
}

function changePassword() {
  const current = passwordField("Current password");
  const [wanted, again] = ["New password, of 12 characters or more", "The new password again"].map((label) =>
    field(label, { type: "password", autocomplete: "new-password" }),
  );
  const contents = [
    ...[loginField(reader), current, wanted, again].map(({ label }) => label),
    element("button", { type: "submit" }, "Change the password"),
    element("button", { type: "button", onclick: () => close() }, "Cancel"),
  ];
  const close = showForm("Change your password", contents, async () => {
    if (wanted.input.value !== again.input.value) return "The two new passwords differ.";
    const values = { password: current.input.value, new_password: wanted.input.value };
    const fault = await submitTo("/.mamip/password", values);
    if (fault) return fault;
    close();
    await checkSession();
    alert("Your password is changed, and you are signed out on all other PCs.");
    return "";
  });
}

/** Looking through a scan is work too, though it sends nothing. */
function noteActivity() {
  if (uncover || performance.now() - activeAt < ACTIVITY_MS) return;
  activeAt = performance.now();
  checkSession("POST");
}

/** A tab keeps unsent text through a reload. The next reader at this PC must neither see it nor send it. */
function forgetOtherReader() {
  if (sessionStorage.getItem(LAST_READER) !== reader) sessionStorage.clear();
  sessionStorage.setItem(LAST_READER, reader);
}

if (needsLogin) {
  forgetOtherReader();
  for (const type of ["pointerdown", "pointermove", "keydown", "wheel"]) {
    addEventListener(type, noteActivity, { capture: true, passive: true });
  }
  for (const type of ["pageshow", "focus"]) addEventListener(type, () => checkSession());
  setInterval(() => checkSession(), CHECK_MS);
}
