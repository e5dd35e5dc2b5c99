// The matches and the response, as domain/comparison.py and response.py have them.
const { limits } = data;

function recip(earlierMl, laterMl, fresh, isClear) {
  if (!earlierMl && !laterMl) return null;
  if (isClear) return "CR";
  if (laterMl <= (limits.fall + limits.rounding) * earlierMl && !fresh) return "PR";
  return laterMl >= (limits.rise - limits.rounding) * earlierMl && fresh ? "PD" : "SD";
}

const scansOf = (pair) => data.scans.slice(data.pairs.indexOf(pair)).slice(0, 2);
const idsOf = (scan) => Object.keys(scan.lesions).map(Number);
const isAmong = (links, [first, second]) => links.some((own) => own[0] === first && own[1] === second);
const linksOf = ({ links, relinking }) => [...links, ...relinking.linked].filter((link) => !isAmong(relinking.unlinked, link));
const SEEN_IN_OTHER = ["seen_later", "seen_earlier"];

function figuresOf(pair, side, ids) {
  const shared = ids.filter((id) => pair.sightings[side][id].volume_ml), sum = (key) => shared.reduce((total, id) => total + pair.sightings[side][id][key], 0);
  const suv = shared.map((id) => scansOf(pair)[side].lesions[id].suv_max);
  return { volume_ml: sum("volume_ml"), tla: sum("tla"), suv_max: suv.length ? Math.max(...suv) : null };
}

function matchesOf(pair) {
  const groups = scansOf(pair).map((scan, side) => new Map(idsOf(scan).map((id) => [id, side ? [[], [id]] : [[id], []]])));
  for (const [first, second] of linksOf(pair)) {
    const [own, other] = [groups[0].get(first), groups[1].get(second)];
    if (!own || !other || own === other) continue;
    own.forEach((ids, side) => ids.push(...other[side]));
    other.forEach((ids, side) => ids.forEach((id) => groups[side].set(id, own)));
  }
  return [...new Set(groups.flatMap((own) => [...own.values()]))].map((ids) => {
    const [before, after] = ids.map((own, side) => figuresOf(pair, side, own.sort((a, b) => a - b))), side = ids[1].length ? 1 : 0, [id] = ids[side];
    const bySize = after.volume_ml > limits.lesion_rise * before.volume_ml ? "larger" : before.volume_ml > limits.lesion_rise * after.volume_ml ? "smaller" : "similar";
    const alone = data.alone[side][pair.relinking[SEEN_IN_OTHER[side]][id] ?? pair.sightings[side][id].seen] ?? "outside";
    return { ids, before, after, change: ids.every((own) => own.length) ? bySize : alone, lesion: scansOf(pair)[side].lesions[id] };
  });
}

function responseOf(pair, matches) {
  const whole = scansOf(pair).map((scan, side) => figuresOf(pair, side, idsOf(scan))), fresh = matches.filter(({ change }) => change === "new");
  const rise = limits.lesion_rise - limits.rounding;
  const hasRisen = matches.some(({ before, after }) => before.volume_ml && after.volume_ml && (after.volume_ml >= rise ** 3 * before.volume_ml || after.suv_max >= rise * before.suv_max));
  return {
    whole, recip: recip(whole[0].volume_ml, whole[1].volume_ml, fresh.length, matches.every(({ change }) => change === "gone")),
    ppp: fresh.filter(({ lesion }) => data.distant.includes(lesion.site)).length >= 2 ? "progression" : fresh.length || hasRisen ? "depends" : "none",
  };
}
