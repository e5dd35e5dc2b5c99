// Gives each key to its action, unless a control needs it.
/** @import { Turns } from "#page/common/turns.js" */
import { belongsToControl, leaveControl, shortcutOf } from "#page/common/focus.js";
import { areKeysPaused, resumeKeys } from "#page/scan/key-pause.js";

/** @typedef {Record<string, () => unknown>} Actions By key in lower case, as in "a", "arrowup" or "shift+a". */

/**
 * A focused control keeps the keys that it uses, and keeps the focus through Enter and Ctrl+S. Esc leaves it.
 * @param {{turns: Turns, save(): unknown, takeBack(kind: "undo" | "redo"): unknown}} page
 * @param {Actions} looking They change only how the reader looks, and so never wait.
 * @param {Actions} reviewing They depend on the selection, and so wait their turn.
 * @param {() => void} onEscape
 */
export function wireShortcuts(page, looking, reviewing, onEscape) {
  /** @param {KeyboardEvent} event */
  const actionOf = (event) => {
    const [key, shortcut] = [event.key.toLowerCase(), shortcutOf(event)];
    if (document.querySelector("dialog[open]")) return undefined;
    if (shortcut) return () => page.turns.take(() => (shortcut === "save" ? page.save() : page.takeBack(shortcut)));
    if (key === "escape" && !document.querySelector(":popover-open")) {
      return belongsToControl(event) ? leaveControl : onEscape;
    }
    if (event.ctrlKey || event.metaKey || event.altKey || belongsToControl(event) || areKeysPaused()) return undefined;
    const action = (event.shiftKey && reviewing[`shift+${key}`]) || reviewing[key];
    return action ? () => page.turns.take(action) : looking[key];
  };
  addEventListener("pointerdown", resumeKeys);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !event.isComposing) resumeKeys();
    // A form that the browser fills in sends an event without a key.
    const action = event.isComposing || !event.key ? undefined : actionOf(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
