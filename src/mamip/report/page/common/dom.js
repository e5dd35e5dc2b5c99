// Finds and makes elements. Text only ever enters a page as text, and never as markup.

/**
 * @template {HTMLElement} Kind
 * @param {new () => Kind} kind
 * @returns {(id: string) => Kind}
 */
const finderOf = (kind) => (id) => {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no ${kind.name} named ${id}`);
  return found;
};

export const byId = finderOf(HTMLElement);
export const buttonById = finderOf(HTMLButtonElement);
export const canvasById = finderOf(HTMLCanvasElement);
export const inputById = finderOf(HTMLInputElement);
export const selectById = finderOf(HTMLSelectElement);

/**
 * Read the JSON that Python put into the page.
 * @param {string} id
 */
export const embedded = (id) => JSON.parse(byId(id).textContent);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {(Node | string)[]} contents */
export const tableRow = (...contents) => element("tr", {}, ...contents.map((content) => element("td", {}, content)));

/**
 * Text that is the same is left alone, so that the browser lays nothing out again.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * A value that is the same is left alone, so that the caret stays where it is.
 * @param {{value: string}} control
 * @param {string} value
 */
export function setValue(control, value) {
  if (control.value !== value) control.value = value;
}

/** @type {WeakMap<Element, string>} */
const filledFrom = new WeakMap();

/**
 * Give an element a child for each item, unless it shows these items already. So a list that is open stays open,
 * and no button is replaced in the middle of a click.
 * @template Item
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item) => Node} childOf
 */
export function fill(parent, items, childOf) {
  const source = JSON.stringify(items);
  if (filledFrom.get(parent) === source) return;
  filledFrom.set(parent, source);
  parent.replaceChildren(...items.map(childOf));
}

/**
 * Let the browser download some content as a JSON file.
 * @param {string} name
 * @param {object} content
 */
export function download(name, content) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(content)], { type: "application/json" }));
  element("a", { href, download: name }).click();
}

/**
 * Where the pointer is, in pixels from an element's top left corner.
 * @param {Element} target
 * @param {MouseEvent} event
 */
export function pointerIn(target, event) {
  const { left, top } = target.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** @param {HTMLCanvasElement | OffscreenCanvas} canvas */
export function contextOf(canvas, options = {}) {
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", options));
}
