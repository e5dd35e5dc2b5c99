"""These regular expressions, applied in order, turn the names of mmDetection's tensors into mamip's."""

import re

Rules = list[tuple[str, str]]

_FIRST: Rules = [(r"\.conv_offset\.", ".offsets."), (r"\.(gn|bn)\.", ".norm.")]
_RESNET: Rules = [(r"^backbone\.", "backbone.body.")]
_DENSE: Rules = [
    *_RESNET,
    (r"^bbox_head\.", ""),
    (r"^cls_convs", "score_tower"),
    (r"^reg_convs", "box_tower"),
    (r"^[a-z]+_cls\.", "score."),
    (r"^[a-z]+_reg\.", "box."),
    (r"^[a-z]+_(centerness|iou)\.", "quality."),
    (r"^scales\.(\d)\.scale", r"gains.\1"),
]
_REGIONS: Rules = [
    (r"^roi_head\.shared_head", "backbone"),
    *_RESNET,
    (r"^rpn_head\.rpn_conv", "proposer.conv.conv"),
    (r"^rpn_head\.rpn_cls", "proposer.score"),
    (r"^rpn_head\.rpn_reg", "proposer.box"),
    (r"^roi_head\.bbox_head\.(?=\d)", "heads."),
    (r"^roi_head\.bbox_head", "heads.0"),
    (r"shared_fcs", "layers"),
    (r"fc_cls", "score"),
    (r"fc_reg", "box"),
]
_TRANSFORMER: Rules = [
    (r"\.attn\.in_proj_", ".project."),
    (r"\.attn\.out_proj", ".merge"),
    (r"ffn\.layers\.0\.0", "feed_forward.widen"),
    (r"ffn\.layers\.1", "feed_forward.narrow"),
]
_BY_DETECTOR: dict[str, Rules] = {
    "cascade-rcnn": _REGIONS,
    "dcnv2": _REGIONS,
    "tridentnet": [*_REGIONS, (r"(layer3\.\d+\.conv2)", r"\1.inner")],
    "sparse-rcnn": [
        *_REGIONS,
        *_TRANSFORMER,
        (r"^heads", "stages"),
        (r"^rpn_head\.init_proposal_bboxes\.weight", "proposals"),
        (r"^rpn_head\.init_proposal_features\.weight", "queries"),
        (r"attention_norm", "attention.norm"),
        (r"ffn_norm", "feed_forward.norm"),
        (r"instance_interactive_conv[._]", "interaction."),
        (r"dynamic_layer", "weights"),
        (r"norm_in", "first_norm"),
        (r"norm_out", "second_norm"),
        (r"fc_layer", "merge"),
        (r"fc_norm", "merge_norm"),
        (r"cls_fcs", "score_layers"),
        (r"reg_fcs", "box_layers"),
    ],
    "vfnet": [
        *_DENSE,
        (r"^box\.", "first."),
        (r"^gains", "first_gains"),
        (r"^scales_refine\.(\d)\.scale", r"gains.\1"),
        (r"^vfnet_reg_conv", "first_conv"),
        (r"^vfnet_reg_refine_dconv", "box_star"),
        (r"^vfnet_reg_refine", "box"),
        (r"^vfnet_cls_dconv", "score_star"),
    ],
    "tood": [
        *_DENSE,
        (r"^inter_convs", "tower"),
        (r"^cls_decomp", "score_features"),
        (r"^reg_decomp", "box_features"),
        (r"layer_attention", "attention"),
        (r"reduction_conv", "reduce"),
        (r"^cls_prob_module", "score_alignment"),
        (r"^reg_offset_module", "box_alignment"),
    ],
    "reppoints": [
        *_DENSE,
        (r"^reppoints_cls", "score"),
        (r"^reppoints_pts_init_conv", "first_conv.conv"),
        (r"^reppoints_pts_init", "first"),
        (r"^reppoints_pts_refine", "box"),
        (r"_out\.", "."),
        (r"^moment_transfer", "log_spread"),
    ],
    "centripetalnet": [
        (r"hourglass_modules", "hourglasses"),
        (r"\.up1", ".skip"),
        (r"\.low1", ".down"),
        (r"\.low2", ".middle"),
        (r"\.low3", ".up"),
        (r"out_convs", "outputs"),
        (r"conv1x1s", "carry_input"),
        (r"remap_convs", "carry_output"),
        (r"inters", "between"),
        (r"^bbox_head\.tl_(\w+)\.(\d)", r"top_left.\2.\1"),
        (r"^bbox_head\.br_(\w+)\.(\d)", r"bottom_right.\2.\1"),
        (r"pool\.direction1_conv", "vertical"),
        (r"pool\.direction2_conv", "horizontal"),
        (r"pool\.aftpool_conv", "pooled"),
        (r"pool\.conv1", "bypass"),
        (r"pool\.conv2", "merge"),
        (r"\.off\.", ".offset."),
        (r"guiding_shift", "guide"),
        (r"centripetal_shift", "shift"),
        (r"feat_adaption", "adapt"),
        (r"dcn_offset\.conv", "star"),
        (r"(heat|offset|guide|shift)\.1\.conv", r"\1.1"),
    ],
    "deformable-detr": [
        *_RESNET,
        *_TRANSFORMER,
        (r"^neck\.extra_convs\.0", "project.6"),
        (r"^(en|de)coder\.layers", r"\1coder"),
        (r"^(encoder\.\d)\.self_attn", r"\1.reading.core"),
        (r"^(encoder\.\d)\.norms\.0", r"\1.reading.norm"),
        (r"^(encoder\.\d)\.norms\.1", r"\1.feed_forward.norm"),
        (r"self_attn", "attention"),
        (r"cross_attn", "reading.core"),
        (r"norms\.0", "attention.norm"),
        (r"norms\.1", "reading.norm"),
        (r"norms\.2", "feed_forward.norm"),
        (r"^level_embed", "level_codes"),
        (r"^query_embedding\.weight", "queries"),
        (r"^reference_points_fc", "reference"),
        (r"^bbox_head\.cls_branches\.\d", "score"),
        (r"^bbox_head\.reg_branches\.\d", "box"),
    ],
}
_NECK = {"lateral_convs": "pyramid.lateral", "fpn_convs": "pyramid.output", "convs": "project"}
_FROM_LEVEL_2 = ("cascade-rcnn", "dcnv2", "sparse-rcnn")


def our_name(detector: str, key: str) -> str:
    """Give the detector's name for one of mmDetection's keys. Its necks count from 0, and ours by level."""
    if neck := re.match(rf"neck\.({'|'.join(_NECK)})\.(\d)(\..*)", key):
        key = f"{_NECK[neck[1]]}.{int(neck[2]) + (2 if detector in _FROM_LEVEL_2 else 3)}{neck[3]}"
    for pattern, replacement in _FIRST + _BY_DETECTOR.get(detector, _DENSE):
        key = re.sub(pattern, replacement, key)
    return key
