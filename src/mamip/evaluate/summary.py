"""This module summarises the scores of scans and lesions for a whole cohort."""

from collections import Counter
from itertools import pairwise

import numpy as np

from mamip.domain.place import SITES
from mamip.evaluate.matching import detection_scores
from mamip.evaluate.scoring import Row, Scored

FROC_RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)
MEANS = ("dice", "sensitivity", "hd95_mm", "volume_error_percent", "false_positive_ml", "false_negative_ml")
AGREEMENT = {"volume_ml": "MTV, mL", "tla": "TLA", "suv_mean": "SUVmean", "suv_max": "SUVmax"}
SIMULATED = "The reference is simulated. These figures are not clinical accuracy."
_RESAMPLES = 2000


def _known(rows: list[Row], key: str) -> list[float]:
    return [row[key] for row in rows if row.get(key) is not None]


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None


def summarise(scored: list[Scored]) -> Row:
    scans, lesions = [one.scan for one in scored], [row for one in scored for row in one.lesions]
    counts = {key: sum(_known(scans, key)) for key in ("tp", "fp", "fn")}
    summary = {
        "scans": len(scans),
        "patients": len({row["patient"] for row in scans}),
        **counts,
        **detection_scores(**counts),  # type: ignore[arg-type]
        **{key: _mean(_known(scans, key)) for key in MEANS},
        "lesion_dice": _mean(_known(lesions, "dice")),
        "empty_references": sum(row["dice"] is None for row in scans),
        "empty_predictions": sum(row["dice"] is not None and row["hd95_mm"] is None for row in scans),
        "missing_predictions": sum(row["prediction_missing"] for row in scans),
    }
    references = [row for row in lesions if row["outcome"] != "fp"]
    has_sites = any(row["site"] for row in references)
    return {
        "summary": summary,
        "intervals": {key: interval(values) for key, values in resampled(scans).items()},
        "cohort": _cohort(scans, references),
        "by_site": {
            site: _recall(at_site) for site in SITES if (at_site := [r for r in references if r["site"] == site])
        },
        "sites": _accuracy(references, "site", "predicted_site"),
        "stage": {
            name: _accuracy(scans if has_sites else [], f"reference_{name}", f"predicted_{name}") for name in "tnm"
        },
        "by_volume_ml": _by_bins(references, "reference_volume_ml", (0, 0.25, 0.5, 1, 3, 10, np.inf)),
        "by_suv_max": _by_bins(references, "reference_suv_max", (0, 3, 5, 10, 20, np.inf)),
        "froc": froc([entry for one in scored for entry in one.ranked], len(references), len(scans)),
        "agreement": {name: _agreement(scans, name) for name in (*AGREEMENT, "suv_peak", "dmax_mm")},
        "scans": scans,
        "lesions": lesions,
    }


def resampled(scans: list[Row]) -> dict[str, np.ndarray]:
    """Compute each metric on bootstrap samples of the patients.

    The same patients always give the same samples, so that two methods can be compared in pairs.
    """
    patients, which = np.unique([row["patient"] for row in scans], return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(patients), np.full(len(patients), 1 / len(patients)), _RESAMPLES)
    weights = draws[:, which]

    def total(key: str) -> np.ndarray:
        return weights @ np.array([row[key] or 0 for row in scans], float)

    tp, fp, fn = map(total, ("tp", "fp", "fn"))
    with np.errstate(invalid="ignore"):
        figures = {"precision": tp / (tp + fp), "recall": tp / (tp + fn), "f1": 2 * tp / (2 * tp + fp + fn)}
        return figures | {key: total(key) / (weights @ [row[key] is not None for row in scans]) for key in MEANS}


def interval(values: np.ndarray) -> list[float] | None:
    """Return the interval that holds the middle 95% of the finite values."""
    values = values[np.isfinite(values)]
    return np.percentile(values, (2.5, 97.5)).tolist() if len(values) else None


def froc(ranked: list[tuple[float, bool]], lesions: int, scans: int) -> Row:
    """Compute the FROC curve, with a point for each distinct score, and the best sensitivity within each rate."""
    ranked = sorted(ranked, key=lambda entry: -entry[0])
    scores, true = np.array([score for score, _ in ranked]), np.array([hit for _, hit in ranked], bool)
    last = np.flatnonzero(np.diff(scores, append=-1))
    rate, found = np.r_[0, np.cumsum(~true)[last] / scans], np.r_[0, np.cumsum(true)[last] / max(lesions, 1)]
    return {
        "sensitivity": {f"{limit:g}": float(found[rate <= limit].max()) if lesions else None for limit in FROC_RATES},
        "curve": {"false_per_scan": rate.tolist(), "sensitivity": found.tolist()},
    }


def _recall(rows: list[Row]) -> Row:
    tp = sum(row["outcome"] == "tp" for row in rows)
    return {"tp": tp, "fn": len(rows) - tp, "recall": tp / len(rows)}


def _accuracy(rows: list[Row], true: str, predicted: str) -> Row | None:
    """Compute the accuracy over the rows that have both values, and a confusion table by reference and prediction."""
    pairs = Counter((row[true], row[predicted]) for row in rows if row[true] and row[predicted])
    if not pairs:
        return None
    names = sorted(
        {name for pair in pairs for name in pair}, key=lambda name: SITES.index(name) if name in SITES else name
    )
    return {
        "count": pairs.total(),
        "accuracy": sum(pairs[name, name] for name in names) / pairs.total(),
        "confusion": {reference: {name: pairs[reference, name] for name in names} for reference in names},
    }


def _by_bins(rows: list[Row], key: str, edges: tuple[float, ...]) -> dict[str, Row]:
    return {
        f"{low:g} to {high:g}" if np.isfinite(high) else f"{low:g} and over": _recall(in_bin)
        for low, high in pairwise(edges)
        if (in_bin := [row for row in rows if row[key] is not None and low <= row[key] < high])
    }


def paired(scans: list[Row], name: str) -> np.ndarray:
    """Return the reference and the predicted value of each scan that has both, as an (n, 2) array."""
    pairs = [(row[f"reference_{name}"], row[f"predicted_{name}"]) for row in scans]
    return np.array([pair for pair in pairs if None not in pair], float).reshape(-1, 2)


def _agreement(scans: list[Row], name: str) -> Row | None:
    reference, predicted = paired(scans, name).T
    if not len(reference):
        return None
    difference = predicted - reference
    spread = 1.96 * difference.std(ddof=1) if len(difference) > 1 else None
    varies = reference.std() > 0 and predicted.std() > 0
    return {
        "scans": len(reference),
        "mean_absolute_error": float(np.abs(difference).mean()),
        "bias": float(difference.mean()),
        "limits_of_agreement": None if spread is None else [difference.mean() - spread, difference.mean() + spread],
        "pearson_r": float(np.corrcoef(reference, predicted)[0, 1]) if varies else None,
    }


def _cohort(scans: list[Row], references: list[Row]) -> Row:
    """Describe the cohort as the paper's Table 1 does, as far as images and masks can tell."""
    per_scan = [row["tp"] + row["fn"] for row in scans]
    bins = {"0": (0, 0), "1": (1, 1), "2": (2, 2), "3 to 5": (3, 5), "over 5": (6, np.inf)}
    diseased = [row for row, count in zip(scans, per_scan) if count]
    ranges = {name: _known(diseased, f"reference_{name}") for name in ("suv_max", "volume_ml", "tla")}
    return {
        "lesions": len(references),
        "scans_by_lesion_count": {name: sum(low <= n <= high for n in per_scan) for name, (low, high) in bins.items()},
        "scans_by_site": dict(
            Counter(site for _, site in sorted({(r["scan"], r["site"]) for r in references if r["site"]}))
        ),
        "median_and_range": {name: np.percentile(v, (50, 0, 100)).tolist() for name, v in ranges.items() if v},
    }
