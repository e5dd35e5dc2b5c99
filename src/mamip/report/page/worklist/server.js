// Asks the server, and shows the reader what went wrong.
import { byId } from "#page/common/dom.js";
import { post } from "#page/common/requests.js";

/**
 * @param {string} path
 * @param {unknown} [body]
 */
export const ask = async (path, body) => (await post(`.mamip/${path}`, body)).json();

/** Tell the page that something has been done, so that it looks at once. */
export const changed = () => dispatchEvent(new Event("worklist-changed"));

/** @param {string} text An empty one hides the last. */
export function say(text) {
  Object.assign(byId("message"), { textContent: text, hidden: !text });
}

/** @param {unknown} error */
export const wordsOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Do something that the reader has asked for. A failure shows at the top of the page.
 * @param {() => Promise<unknown>} action
 */
export async function attempt(action) {
  say("");
  await action().catch((error) => say(wordsOf(error)));
  changed();
}

/**
 * Let a form do its work. Its button waits meanwhile, and a failure shows in its `.problem`.
 * @param {HTMLElement} form
 * @param {(values: FormData) => Promise<unknown>} action
 */
export function onSubmit(form, action) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [button, problem] = [form.querySelector("button.main"), form.querySelector(".problem")];
    if (!(form instanceof HTMLFormElement && button instanceof HTMLButtonElement && problem)) return;
    problem.textContent = "";
    button.disabled = true;
    await action(new FormData(form)).catch((error) => {
      problem.textContent = wordsOf(error);
    });
    button.disabled = false;
    changed();
  });
}

/** @param {string} id */
export const dialogById = (id) => /** @type {HTMLDialogElement} */ (byId(id));

/** @param {string} id */
export function openDialog(id) {
  for (const problem of byId(id).querySelectorAll(".problem")) problem.textContent = "";
  dialogById(id).showModal();
}
