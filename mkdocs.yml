site_name: mamip
site_dir: out/site
use_directory_urls: false
strict: true
theme:
  name: readthedocs
  highlightjs: false  # it would come from another host
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - First steps:
      - start/install.md
      - start/physician.md
      - start/researcher.md
      - start/department.md
  - How to:
      - how-to/worklist.md
      - how-to/review.md
      - how-to/follow-up.md
      - how-to/signing.md
      - how-to/department.md
      - how-to/pacs.md
      - how-to/node.md
      - how-to/export.md
      - how-to/published-models.md
      - how-to/real-patients.md
      - how-to/training.md
      - how-to/benchmark.md
      - how-to/paper.md
      - how-to/clusters.md
      - how-to/plug-ins.md
      - how-to/simulator.md
      - how-to/development.md
  - Concepts:
      - concepts/model.md
      - concepts/outlines.md
      - concepts/staging.md
      - concepts/data-model.md
      - concepts/performance.md
  - Reference:
      - reference/inputs.md
      - reference/outputs.md
      - reference/cohorts.md
      - reference/python.md
      - reference/detectors.md
