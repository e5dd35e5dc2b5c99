"""Notices that arise when a PET is chosen and loaded."""

_UNLIKE = "Unlike the training data: {}. Findings may be missed or false."
WORDS = {
    "scan_note": "{text}",
    "simulated_sample": "This scan is simulated, and shows no patient. It is here to try mamip with.",
    "not_a_number": "{voxels:,} voxels are not a number, and count as zero.",
    "not_pet": "This is not a PET scan, since {reason}.",
    "odd_scale": "Check the result: {problem}.",
    "series_cropped": "The series is cropped: it has {slices} of its {expected} slices. "
    "Lesions beyond them are not found.",
    "completeness_unverified": "Completeness is unverified: the series does not state its number of slices.",
    "forms_differ": "The file's header places the image in two ways, since its qform and sform differ. "
    "The sform was used.",
    "reconstruction_chosen": "Of this acquisition's reconstructions, {series} was read, {why}, and not {others}.",
    "series_joined": "The parts of one acquisition are joined: {series}.",
    "series_read_apart": "The study also has {others}, which cannot be joined to this scan, since {why}. "
    "Lesions there are not in this result or its stage.",
    "repeat_not_read": "The study also has {other}, which shows the same region {when}. It is not in this result.",
    "longer_series_not_read": "{length_mm} mm of the body are shown only by {other}. "
    "Lesions there are not in this result or its stage.",
    "early_scan": "The scan began {minutes} minutes after the injection, which is too early to stage by PSMA. "
    "Lesions are still faint, and the blood is bright.",
    "described_as_uncorrected": "The series is described as having no attenuation correction. "
    "If that is so, its SUVs are wrong.",
    "no_scatter_correction": "The header lists no scatter correction. Without one, SUVs are too high.",
    "weight_too_high": "The body looks far lighter than {weight:g} kg, and its mean SUV is {mean:.1f}, where about 1 "
    "is usual. Check the weight: if it is in pounds, it is {if_pounds:.0f} kg, and every SUV is 2.2 times too high.",
    "weight_too_low": "The body looks far heavier than {weight:g} kg, and its mean SUV is {mean:.1f}, where about 1 "
    "is usual. Check the weight: if it is too low, so is every SUV.",
    "one_frame_of_several": "This is one of the {frames} frames of a {timing} series, "
    "so it is noisier than a whole scan.",
    "lossy_compression": "The images were compressed with loss, which changes SUVs.",
    "unreadable_files": "{count} files beside the series cannot be read. None of them is one of its slices.",
    "weight_in_grams": "The weight {weight:g} was read as grams.",
    "height_in_cm": "The height {height:g} was read as cm.",
    "dose_in_mbq": "The dose {dose:g} was read as MBq.",
    "half_life_unlike_name": "The header's half-life of {half_life:g} s is not that of {nuclide}, which the tracer's "
    "name states. Check it, since the SUV depends on it.",
    "injection_in_utc": "The injection time is in UTC, and the scan's times were taken to be so too. Check them.",
    "injection_date_ignored": "The injection's date did not fit the scan's, so only its clock time was used.",
    "no_uptake_time": "The given injection time leaves an uptake time of {minutes} minutes. Check it.",
    "decay_correction_unlisted": "The header contradicts itself on decay correction: DecayCorrection is {correction}, "
    "but CorrectedImage does not list DECY. "
    "Check the SUV.",
    "start_before_first_slice": "{name} is {start}, and was used. The first slice was acquired at {acquired}.",
    "start_time_overruled": "{name} is {start}, but the first slice was acquired at {acquired}. "
    "The acquisition's time was used.",
    "option_without_effect": "The given {option} has no effect on this series, whose rule is: {rule}.",
    "header_names_fdg": _UNLIKE.format(
        "the header names the tracer FDG (PSMA scans are often mislabelled so: check which it was)"
    ),
    "header_names_tracer": _UNLIKE.format("the header names the tracer {tracer}"),
    "tracer_not_recognised": "The header names the tracer {tracer}, which is not known as a PSMA ligand. "
    "The scan is not staged or compared until its tracer is stated.",
    "other_tracer_stated": _UNLIKE.format("the tracer is stated to be {tracer}"),
    "stated_nuclide_differs": "The tracer is stated to be {stated}, but the scanner was set to {nuclide}. "
    "If that was wrong, so is the SUV.",
    "tracers_not_comparable": "The tracers show different things: {earlier}, and then {later}.",
    "tracers_differ": "The tracers differ: {earlier}, and then {later}.",
    "tracers_may_differ": "The tracers may differ: {earlier}, and then {later}.",
}
FLAGGING = frozenset(("early_scan", "described_as_uncorrected", "weight_too_high", "weight_too_low"))
"""These notices flag a reading as unlike the training data, so that the node holds it."""
