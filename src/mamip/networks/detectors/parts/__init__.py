"""What several detectors share: backbones, the pyramid, anchors, assignment rules, losses and layers."""
