// Keeps a list of elements in step with a list of items.

/** @type {WeakMap<Element, Map<string, Element>>} */
const childrenOf = new WeakMap();

/**
 * Give an element a child for each item. A child whose key is still there is left alone, so that it keeps the focus
 * and whatever was typed into it.
 * @template Item
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item) => Element} make
 * @param {(item: Item) => string} [keyOf] By default, an item that has changed at all gets a new child.
 */
export function keepInStep(parent, items, make, keyOf = JSON.stringify) {
  const before = childrenOf.get(parent) ?? new Map();
  const after = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? make(item)]));
  for (const [key, child] of before) if (!after.has(key)) child.remove();
  [...after.values()].forEach((child, position) => {
    if (parent.children[position] !== child) parent.insertBefore(child, parent.children[position] ?? null);
  });
  childrenOf.set(parent, after);
}
