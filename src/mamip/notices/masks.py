"""Notices that arise when a mask or a label map is read."""

WORDS = {
    "mask_note": "{text}",
    "first_read_note": "First read: {text}",
    "structures_skipped": "These structures are skipped, since their name, type, size or uptake shows that they are "
    "not lesions: {names}.",
    "structures_unmatched": "These structures are skipped, since they do not match the given pattern: {names}.",
    "labels_skipped": "These labels are skipped, since they are not lesions: {labels}.",
    "structures_overlap": "{names} overlap, and count as one lesion.",
    "name_contradicted": "The name {name!r} does not fit the place that is proposed for {ids}: {place}. Check it.",
    "label_contradicted": "The CT segmentation's label {label} is not used for {ids}, "
    "since the PET shows another part of the "
    "body there. Check that the labels, their table and the scan belong together.",
    "segment_empty": "The segment {name!r} is empty.",
    "structure_without_area": "The structure {name!r} has no area, and is skipped.",
    "structure_outside": "The structure {name!r} lies outside the image, and is left out.",
    "structure_partly_outside": "Of the structure {name!r}, {share:.0%} lies outside the image.",
    "structure_one_voxel": "A part of the structure {name!r} is no larger than a voxel of the PET, and is kept as one.",
    "mask_islands": "Parts of the mask that share a value but lie over {mm:g} mm apart count as separate lesions. "
    "This applies to: {values}.",
    "mask_lesion_outside": "The lesion at {place} lies outside the image, and is left out.",
    "mask_lesion_partly_outside": "Of the lesion at {place}, {share:.0%} lies outside the image.",
    "mask_lesion_one_voxel": "The lesion at {place} would vanish in the PET's larger voxels, and is kept as one voxel.",
    "mask_lesions_joined": "In the PET's larger voxels, {count} of the lesions cannot be told from a neighbour, "
    "and count with it.",
    "mask_unreadable": "The saved mask is written again, and the old file is moved to history/, "
    "since it cannot be read: {reason}",
    "mask_edited": "{file} was edited in another program. The changes to {lesions} are kept.",
    "mask_renumbered": "Some lesions have other numbers than their values in {file}. "
    "Each was recognised by where it lies, and keeps its number.",
}
