"""Several detectors share these parts: backbones, the pyramid, anchors, assignment rules, losses and layers."""
