// The controls beside the pictures: the chosen finding, the totals, the stage and the letter.
const LETTER = ["indication", "psa", "conclusion", "reader", "t_category", "diffuse_marrow"];
const setText = (id, text) => { if ($(id).textContent !== String(text)) $(id).textContent = text; };
const setValue = (id, value) => { if ($(id).value !== String(value)) $(id).value = value; };
const isChecked = () => !view.read.findings.some(isOpen) && (stored.reading.revision > 0 || view.read !== stored.read);

function showProbe(voxel) {
  const hu = pixels.ct && inBox(voxel) ? huAt(voxel) : null;
  setText("probe", inBox(voxel) ? `SUV ${pixels.suv[flatOf(voxel)].toFixed(2)}${hu === null ? "" : ` · ≈ ${hu} HU`}` : "");
  for (const pane of slices) setText(`${pane.id}-at`, `${Object.values(toWorld(view.cursor))[pane.through].toFixed(0)} mm`);
}

function showChosen() {
  const finding = selected();
  $("chosen").disabled = !finding;
  setText("chosen-name", finding ? `Finding ${finding.id}` : "None chosen");
  if (!finding) return setText("chosen-figures", "");
  const own = measured(finding.voxels), place = placeOf(finding), { remarks } = finding;
  const size = [own.long_axis_mm, own.short_axis_mm, own.height_mm].map((mm) => mm.toFixed(0)).join(" × ");
  setText("chosen-figures", `${own.volume_ml.toFixed(2)} mL · ${size} mm · SUVmax ${own.suv_max.toFixed(1)}, mean ${own.suv_mean.toFixed(1)}, peak ${own.suv_peak.toFixed(1)} · TLA ${own.tla.toFixed(1)}`);
  setValue("place", place.region ?? place.site ?? "");
  $("place").classList.toggle("uncertain", place.uncertain);
  $("confirm-place").hidden = !place.uncertain;
  setValue("side", place.side ?? "");
  setValue("certainty", remarks.certainty ?? "");
  setValue("expression", remarks.expression_score ?? "");
  const derived = `Expression ${fixed(scoreOf({ ...finding, remarks: NO_REMARKS }, view.read.references), 0)}`;
  if ($("expression").options[0].text !== derived) $("expression").options[0].text = derived;
  setValue("comment", remarks.comment);
  if (steps.done.at(-1)?.gesture !== `threshold ${finding.id}`) showThreshold(finding.voxels.reduce((least, flat) => Math.min(least, pixels.suv[flat]), Infinity));
}

function showThreshold(level) {
  const share = (100 * level) / measured(selected().voxels).suv_max;
  setValue("threshold", share.toFixed(0));
  if (document.activeElement !== $("threshold-value")) setValue("threshold-value", $("threshold-unit").value === "suv" ? level.toFixed(1) : share.toFixed(0));
}

function setThreshold(value, unit) {
  const id = view.selected, level = unit === "suv" ? value : (value / 100) * measured(selected().voxels).suv_max;
  if (!(level > 0)) return;
  act(`Set the threshold of lesion ${id}`, (read) => thresholded(read, id, level), `threshold ${id}`);
  showThreshold(level);
  say(`Lesion ${id} from SUV ${level.toFixed(2)}: ${measured(selected().voxels).volume_ml.toFixed(2)} mL.`);
}

function showTotals() {
  const lesions = lesionsOf(view.read), totals = totalsOf(lesions), open = view.read.findings.filter(isOpen).length;
  const shown = { count: totals.lesion_count, volume: totals.volume_ml.toFixed(1), tla: totals.tla.toFixed(1), suv: fixed(totals.suv_max, 1), open };
  for (const key in shown) setText(`total-${key}`, shown[key]);
  $("accept-rest").disabled = !open;
  setText("mitnm", ($("mitnm").title = mitnm(lesions.map(staged), view.read.letter, stored.reading.covered, isChecked())));
  $("mitnm").classList.toggle("proposed", !isChecked());
  setValue("rule", view.read.rule);
  for (const name of LETTER) {
    if (name === "diffuse_marrow") $(name).checked = view.read.letter[name];
    else setValue(name, view.read.letter[name] ?? "");
  }
  if (!$("stage").hidden) showStage(lesions, totals);
}

function showStage(lesions, totals) {
  const { references } = view.read, row = (name, own) => cells(name, own.lesion_count, own.volume_ml.toFixed(1), own.tla.toFixed(1), fixed(own.suv_max, 1), fixed(own.suv_mean, 1));
  const bySite = Object.entries(data.sites).map(([site, name]) => [name, totalsOf(lesions.filter((f) => placeOf(f).site === site))]);
  $("sites").replaceChildren(...bySite.filter(([, own]) => own.lesion_count).map(([name, own]) => row(name, own)), row("Whole body", totals));
  setText("dmax", fixed(totals.dmax_mm, 0));
  for (const name in data.diametersMm) {
    const own = references[name] && uptakeIn(references[name]);
    setText(`${name}-suv`, own ? `${own.suv_mean.toFixed(1)} ± ${own.suv_sd.toFixed(1)}` : `None: ${stored.reading.missing[name] ?? "it is not placed"}`);
    $(`${name}-show`).disabled = $(`${name}-remove`).disabled = !own;
  }
  const therapy = therapyOf(lesions, referenceSuv(references, "liver"));
  setText("vision", `${therapy.metastases_above_liver ?? "An unknown number"} of ${therapy.metastases} metastases above the liver.`);
  setText("therap", `SUVmax from ${fixed(therapy.lowest_suv_max, 1)} to ${fixed(therapy.highest_suv_max, 1)}; ${therapy.lesions_up_to_suv_10} at 10 or less; whole-body SUVmean ${fixed(totals.suv_mean, 1)}.`);
}

// Comparing every outline takes a moment, so while the reader is at work, any other read counts as changed.
function showSaving(exactly = false) {
  const unapplied = exactly ? isUnapplied(view.read) : view.read !== stored.read;
  $("draft").hidden = $("outdated").hidden = !unapplied;
  setText("draft-text", stored.downloaded === view.read ? "Saved, not applied yet" : "Not saved");
  $("copy").disabled = unapplied;
  $("send").hidden = !served?.sendable || unapplied;
  $("undo").disabled = !steps.done.length;
  $("redo").disabled = !steps.undone.length;
  setText("text", stored.reading.text);
}

function setRule(rule) {
  const name = `Set the volume rule to ${rule}`, lesions = lesionsOf(view.read);
  const byHand = lesions.filter((f) => f.redrawn);
  if (rule === "liver" && !view.read.references.liver) say("Place the liver's sphere first, under Stage.", true);
  else if (byHand.length && !confirm(`The rule also redraws what you drew: ${numbered(byHand.map((f) => f.id))}. Go on?`)) say("The rule is as it was.");
  else if (rule === "default") {
    const asStored = (f) => (({ voxels, redrawn }) => ({ ...f, voxels, redrawn }))(findingOf(stored.read, f.id) ?? f);
    act(name, (read) => settled({ ...read, rule, findings: read.findings.map(asStored) }, (f) => f.origin === "reader"));
  } else {
    act(name, (read) => underRule({ ...read, rule }, lesions.map((f) => f.id)));
    const faint = lesionsOf(view.read).filter((f) => measured(f.voxels).suv_max < ruleLevel(view.read, measured(f.voxels).suv_max, placeOf(f).site));
    if (faint.length) say(`${name}. Under its threshold, and kept as one voxel: ${numbered(faint.map((f) => f.id))}.`, true);
  }
  showTotals();
}

function showRules() {
  const names = Object.keys(data.rules).filter((name) => name !== "default" || stored.reading.rule === "default");
  $("rule").replaceChildren(...names.map((name) => new Option(data.rules[name].words, name)));
}

function wireChosen() {
  $("place").append(new Option("Place…", ""), ...Object.entries(data.sites).map(([site, label]) => {
    const regions = Object.entries(REGIONS).filter(([, own]) => own.site === site).map(([name, own]) => new Option(own.words, name));
    return element("optgroup", { label }, ...regions, new Option(`${label}, not named`, site));
  }));
  const namePlace = () => {
    const name = $("place").value || null;
    remark(REGIONS[name] ? { site: REGIONS[name].site, region: name } : { site: name, region: null });
  };
  $("place").onchange = $("confirm-place").onclick = namePlace;
  $("side").onchange = () => remark({ side: $("side").value || null });
  $("certainty").onchange = () => remark({ certainty: $("certainty").value || null });
  $("expression").onchange = () => remark({ expression_score: $("expression").value ? Number($("expression").value) : null });
  $("comment").oninput = () => remark({ comment: $("comment").value }, `comment ${view.selected}`);
  $("threshold").oninput = () => setThreshold(Number($("threshold").value), "percent");
  $("threshold-value").oninput = () => setThreshold(Number($("threshold-value").value.replace(",", ".")), $("threshold-unit").value);
  $("threshold-unit").onchange = () => { endGesture(); showChosen(); };
  $("accept").onclick = () => decide("accepted");
  $("reject").onclick = () => decide("rejected");
  $("next").onclick = nextToCheck;
  $("accept-rest").onclick = () => acceptAll(view.read.findings);
}

function wireStage() {
  for (const name in data.diametersMm) {
    const words = name.replace("_", " "), button = (verb, onclick) => element("button", { id: `${name}-${verb.toLowerCase()}`, textContent: verb, onclick });
    $("references").append(cells(words, element("span", { id: `${name}-suv` }), element("span", { className: "row" },
      button("Show", () => lookAt(toVoxel(view.read.references[name].center_mm))),
      button("Move", () => { view.organ = name; useTool("sphere"); }),
      button("Remove", () => act(`Removed the ${words}'s sphere`, (read) => ({ ...read, references: { ...read.references, [name]: null } }))))));
  }
  for (const name of LETTER) {
    const valueOf = (input) => (input.type === "checkbox" ? input.checked : name === "t_category" ? input.value || null : input.value);
    $(name).oninput = () => act(`Changed the ${name.replace("_", " ")}`, (read) => ({ ...read, letter: { ...read.letter, [name]: valueOf($(name)) } }), name);
  }
  showRules();
  $("rule").onchange = () => setRule($("rule").value);
  $("copy").onclick = () => navigator.clipboard.writeText(stored.reading.text).then(() => say("Copied."), () => say("Select the text, and copy it.", true));
  for (const tab of $("tabs").children) {
    tab.onclick = () => {
      for (const other of $("tabs").children) [other.ariaPressed, $(other.value).hidden] = [other === tab, other !== tab];
      showTotals();
    };
  }
}
