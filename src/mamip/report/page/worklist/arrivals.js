// Shows the scans that are being added, and asks the questions about them.
/** @import { Arrival, ArrivedScan, Question, Standing } from "#page/worklist/types.js" */
import { byId, element, setText } from "#page/common/dom.js";
import { keepInStep } from "#page/worklist/keyed.js";
import { ask, attempt, onSubmit } from "#page/worklist/server.js";

/** @type {Record<Standing, string>} The cards stand in this order. */
const STANDINGS = {
  working: "Being added",
  asking: "Waiting for your answer",
  not_added: "With a problem",
  waiting: "Queued",
  added: "Added",
};
const FEWEST_TO_SUM_UP = 3;

/** @type {WeakMap<Element, (arrival: Arrival) => void>} */
const showIn = new WeakMap();

/** @param {Arrival[]} arrivals */
export function showArrivals(arrivals) {
  const list = byId("arrivals");
  keepInStep(list, arrivals, cardOf, (arrival) => arrival.id);
  for (const [position, arrival] of arrivals.entries()) showIn.get(list.children[position])?.(arrival);
  showSummary(arrivals);
}

/**
 * The box of cards is small, so that the worklist stays in view. This line says what is in it.
 * @param {Arrival[]} arrivals
 */
function showSummary(arrivals) {
  const counts = Object.entries(STANDINGS).flatMap(([standing, words]) => {
    const count = arrivals.filter((arrival) => arrival.standing === standing).length;
    return count ? [`${words}: ${count}`] : [];
  });
  const ended = arrivals.filter((arrival) => !arrival.has_open_work);
  byId("arrivals-summary").hidden = arrivals.length < FEWEST_TO_SUM_UP;
  setText(byId("arrivals-counts"), counts.join(" · "));
  byId("dismiss-ended").hidden = !ended.length;
  byId("dismiss-ended").onclick = () =>
    attempt(() => Promise.all(ended.map(({ id }) => ask("arrivals/dismiss", { id }))));
}

/** @param {Arrival} first */
function cardOf(first) {
  const { id, label } = first;
  let arrival = first;
  const [progress, words] = [element("progress"), element("span", { className: "words" })];
  const retry = element("button", { onclick: () => attempt(() => ask("arrivals/retry", { id })) }, "Try again");
  const dismiss = element("button", { className: "dismiss" });
  dismiss.onclick = () => {
    if (arrival.has_open_work && !confirm("Scans that have not been read yet will not be added. Give them up?")) return;
    attempt(() => ask("arrivals/dismiss", { id }));
  };
  const [problem, scans, notes] = [element("p", { className: "problem" }), element("div"), element("div")];
  const heading = element("div", { className: "buttons" }, element("span", {}, label), progress, words, retry, dismiss);
  const card = element("article", { className: "arrival" }, heading, problem, scans, notes);
  showIn.set(card, (now) => {
    arrival = now;
    card.dataset.standing = now.standing;
    // Moving the element itself would take the cursor out of an answer that is being typed.
    card.style.order = String(Object.keys(STANDINGS).indexOf(now.standing));
    progress.hidden = !now.is_under_way;
    if (now.share === null) progress.removeAttribute("value");
    else progress.value = now.share;
    retry.hidden = !now.can_retry;
    setText(words, now.words);
    setText(problem, now.problem);
    setText(dismiss, now.has_open_work ? "Cancel" : "Dismiss");
    keepInStep(scans, now.scans, (scan) => scanOf(scan, first));
    keepInStep(notes, now.notes, (text) => element("p", { className: "note" }, text));
  });
  return card;
}

/**
 * @param {ArrivedScan} scan
 * @param {Arrival} arrival
 */
function scanOf(scan, { id, label }) {
  const title = scan.title === label ? "" : `${scan.title}: `;
  if (scan.address) {
    const link = element("a", { href: scan.address, className: "open-report" }, "Open the report");
    return element("p", {}, `${title}${scan.message} `, link);
  }
  const words = element("p", { className: "caution" }, `${title}${scan.question ? "" : "Not read. "}${scan.message}`);
  return scan.question ? element("div", {}, words, formOf(scan.question, id, scan.key)) : words;
}

/**
 * @param {Question} question
 * @param {string} id
 * @param {string} key
 */
function formOf({ fields, series, has_parts }, id, key) {
  const figures = fields.map(({ name, value, label, unit, kind }) => {
    if (kind === "tick") {
      return element("label", {}, element("input", { name, type: "checkbox", checked: Boolean(value) }), ` ${label}`);
    }
    const input = element("input", { name, value, autocomplete: "off", inputMode: kind === "text" ? "" : "decimal" });
    return element("label", {}, label, input, element("span", { className: "note" }, unit));
  });
  const type = has_parts ? "checkbox" : "radio";
  const choices = series.map(({ name, words }) =>
    element("label", {}, element("input", { type, name: "series", value: name }), ` ${words}`),
  );
  const advice = has_parts ? "The scan has several parts. Choose one series for each." : "";
  const form = element("form", {}, advice, ...figures, ...choices);
  form.append(element("button", { className: "main" }, "Go on"), element("p", { className: "problem" }));
  onSubmit(form, (values) => {
    const typed = Object.fromEntries(fields.map(({ name }) => [name, values.get(name) ?? ""]));
    return ask("arrivals/answer", { id, key, figures: typed, series: values.getAll("series") });
  });
  return form;
}
