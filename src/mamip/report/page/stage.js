// Places, expression scores and the miTNM line, as domain/place.py, reference.py and stage.py have them.
const REGIONS = data.regions;

function placeOf({ proposed_place: model, remarks }) {
  const named = remarks.site ?? REGIONS[remarks.region]?.site ?? null;
  const region = remarks.region ?? (!named || named === model.site ? model.region : null);
  const fits = region === model.region && (!remarks.side || remarks.side === model.side);
  return { site: named ?? model.site, region, side: remarks.side ?? model.side, structure: fits ? model.structure : "", uncertain: model.uncertain && !named };
}

const shownSide = ({ side, region }) => (["left", "right"].includes(side) && (!region || REGIONS[region].sided) ? side : "");

function describePlace(place) {
  if (!place.site) return "";
  const name = place.structure || (REGIONS[place.region]?.words ?? place.site.replace("_", " "));
  return [name, shownSide(place)].filter(Boolean).join(", ") + (place.uncertain ? " (uncertain)" : "");
}

// For an outline that the reader has made, from the PET alone, as clinical/places.py proposes it.
function proposedPlace(voxels) {
  if (!data.place) return { site: null, region: null, side: null, structure: "", uncertain: false };
  const { points, spreadMm, elsewhere, organOdds, sure, midlineMm } = data.atlas, { center_mm, peak_mm } = measured(voxels);
  const [x, y, z] = fieldAt(data.place, transformed(data.inverse, Object.values(center_mm))), organ = pixels.organs[flatOf(toVoxel(peak_mm))];
  const odds = {}, bySite = {}, best = (names, of) => names.reduce((a, b) => (of[b] > of[a] ? b : a));
  for (const [name, { site }] of Object.entries(REGIONS)) {
    const near = ([a, b, c, weight]) => weight * (1 + ((Math.abs(x) - a) ** 2 + (y - b) ** 2 + (z - c) ** 2) / spreadMm ** 2 / 6) ** -4.5;
    const [label, inside, outside] = organOdds[name] ?? [0, 1, 1];
    odds[name] = (points[name] ?? []).reduce((total, point) => total + near(point), name === "other" ? elsewhere : 0) * (organ === label ? inside : outside);
    bySite[site] = (bySite[site] ?? 0) + odds[name];
  }
  const site = best(Object.keys(bySite), bySite), region = best(Object.keys(REGIONS).filter((name) => REGIONS[name].site === site), odds);
  const isSure = bySite[site] >= sure * Object.values(bySite).reduce((a, b) => a + b) && region !== "other";
  return { site, region, side: Math.abs(x) <= midlineMm ? "midline" : x > 0 ? "left" : "right", structure: "", uncertain: !isSure };
}

function expressionScore(suvMax, ladder) {
  let lowest = 0;
  for (const [score, suv] of ladder.entries()) {
    if (suv !== null && suvMax <= suv) return score === lowest ? score : null;
    if (suv !== null) lowest = score + 1;
  }
  return lowest === ladder.length ? lowest : null;
}

const referenceSuv = (references, name) => (references[name] ? uptakeIn(references[name]).suv_mean : null);
const scoreOf = (finding, references) => finding.remarks.expression_score
  ?? expressionScore(measured(finding.voxels).suv_max, data.ladder.map((name) => referenceSuv(references, name)));

const numbered = (ids) => (ids.length > 6 ? `${ids.length} lesions` : `lesion ${[...ids].sort((a, b) => a - b).join(", ")}`);

// Each lesion is its id, its place and its longest diameter.
function mitnm(lesions, letter, covered, checked) {
  const at = (site) => lesions.filter(({ place }) => place.site === site);
  const clear = (part) => (!covered || (covered[0] <= data.spansMm[part][0] && data.spansMm[part][1] <= covered[1]) ? "0" : "x (not in view)");
  const codes = (own) => own.filter(({ place }) => place.region).map(({ place }) => `${place.structure || REGIONS[place.region].code} ${shownSide(place)}`.trim()).sort();
  const distinct = (own) => [...new Set(codes(own))];
  const listed = (category, own) => (distinct(own).length ? `${category} (${distinct(own).join(", ")})` : own.length ? category : "");

  const nodes = at("regional_node"), bones = at("bone"), unnamed = nodes.length > 1 && nodes.some(({ place }) => !place.region);
  const regional = listed(distinct(nodes).length > 1 ? "miN2" : unnamed ? "miN1 or miN2" : "miN1", nodes) || `miN${clear("N")}`;
  const few = [bones.length === 1 ? "uni" : "oligo", codes(bones).join(", ")].filter(Boolean).join(": ");
  const pattern = letter.diffuse_marrow ? "dmi" : bones.length > 3 || bones.some((own) => own.longest_mm > data.oneBoneMm) ? "diss" : few;
  const distant = [listed("miM1a", at("distant_node")), bones.length ? `miM1b (${pattern})` : "", listed("miM1c", at("visceral"))].filter(Boolean);
  const local = at("local").length ? letter.t_category ?? "x (local lesion)" : clear("T");
  const doubts = { "no site": lesions.filter(({ place }) => !place.site), "uncertain place": lesions.filter(({ place }) => place.uncertain) };
  return [
    `miT${local} ${regional} ${distant.join(" ") || `miM${clear("M")}`}`,
    ...Object.entries(doubts).filter(([, own]) => own.length).map(([doubt, own]) => `${doubt}: ${numbered(own.map(({ id }) => id))}`),
    ...(checked ? [] : ["proposed"]),
  ].join("; ");
}

function staged(finding) {
  const { long_axis_mm, short_axis_mm, height_mm } = measured(finding.voxels);
  return { id: finding.id, place: placeOf(finding), longest_mm: Math.max(long_axis_mm, short_axis_mm, height_mm) };
}

function therapyOf(findings, liver) {
  const suv = (f) => measured(f.voxels).suv_max, every = findings.map(suv), spread = findings.filter((f) => !["local", null].includes(placeOf(f).site));
  return {
    metastases: spread.length, metastases_above_liver: liver === null ? null : spread.filter((f) => suv(f) > liver).length,
    highest_suv_max: every.length ? Math.max(...every) : null, lowest_suv_max: every.length ? Math.min(...every) : null,
    lesions_up_to_suv_10: every.filter((own) => own <= 10).length,
  };
}
