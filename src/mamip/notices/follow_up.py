"""Notices that arise when two scans are compared. `when` is "earlier" or "later"."""

_NO_LESION = "Where the {when} scan has {ids}, the other scan has uptake but no lesion."
WORDS = {
    # Why there is no response.
    "response_needs_psma": "RECIP and PPP are for PSMA scans, and the {when} scan's tracer is {tracer}. "
    "If its header is wrong, state the tracer.",
    "one_injection": "Both scans follow one injection, so they cannot show a response.",
    "regional_scan": "The scans have only {share:.0%} of the trunk in common, "
    "which is too little to judge the response.",
    "progression_unknown": "The earlier scan does not cover the place of {ids}. "
    "If the disease there is new, it has progressed.",
    "disease_unmeasured": "The reader reports {what} in the {when} scan. Its volume is not measured, "
    "and could change the response.",
    "faint_growth": "Disease below the SUV threshold is new or has grown, by enough to change the response: {ids}. "
    "Compare the scans again with a lower threshold.",
    "disease_outside": "Most of the {when} scan's disease lies in a part of the body that the other scan does not "
    "cover.",
    # Who and when.
    "patient_unchecked": "A scan names no patient, so it could not be checked that both scans are of one patient.",
    "said_to_be_one_patient": "The scans' {what} differ. They are compared because the user stated that they are of "
    "one patient.",
    "order_as_given": "A scan has no date, so the scans are taken in the order in which they were given.",
    "same_day": "Both scans are dated {date}.",
    "same_voxels": "The scans have different dates, but the same images.",
    # How they were taken.
    "uptake_times_differ": "The uptake times differ: {earlier:.0f} min in the earlier scan, "
    "and {later:.0f} min in the later.",
    "livers_differ": "The liver's SUV differs: {earlier:.1f} in the earlier scan, and {later:.1f} in the later. "
    "The lesions' SUVs may differ for the same reason.",
    "coverage_differs": "The scans have {share:.0%} of the trunk in common. The response says nothing of the rest.",
    "lesions_outside": "The response leaves out {ids} of the {when} scan, which the other scan does not cover.",
    "scan_warning": "The {when} scan: {text}",
    # How they were measured.
    "rule_replaced": "The scans were read under the volume rule {theirs}. "
    "For this comparison, they are measured again under the rule {rule}.",
    "threshold_lowered": "No lesion reaches SUV {reach:g}, so all scans are measured with a threshold of SUV {suv:g}.",
    "relative_rule": "The threshold is a share of each lesion's uptake, so a lesion that fades keeps its volume.",
    "drawn_outlines": "For {ids} of the {when} scan, the reader's outline is used in place of the volume rule.",
    "thresholds_replaced": "For {ids} of the {when} scan, the comparison's volume rule is used in place of the "
    "threshold that the reader chose. To keep an outline, choose that rule in the scan's review and correct it there.",
    "lesions_under_threshold": "No volume is counted for {ids} of the {when} scan, "
    "where the uptake is below the threshold.",
    # What is undecided.
    "findings_unchecked": "Findings are still to check: the earlier scan is {earlier}, and the later {later}.",
    "findings_undecided": "Until a reader decides, the response leaves out {ids} of the {when} scan.",
    "new_but_equivocal": "Of the new lesions, the reader rates {ids} as equivocal.",
    "uptake_without_lesion": _NO_LESION,
    "unoutlined_uptake": _NO_LESION + " Until that scan is reviewed, the uptake counts in its volume.",
    "benign_in_other_scan": "No volume is counted for {ids} of the {when} scan, "
    "since the same uptake is rated as benign in the other scan.",
    "links_not_applied": "Some saved links between lesions were made for other results or pairs of these scans. "
    "They are kept in links.json, but not applied.",
}
