site_name: candy-bio
strict: true
theme:
  name: readthedocs
validation:
  omitted_files: warn
  anchors: warn
hooks:
  - docs/api_page.py
exclude_docs: "*.py*"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_unknown_params: false
              warn_missing_types: false
            show_root_heading: true
            heading_level: 3
            show_source: false
nav:
  - Start: index.md
  - Tasks:
      - My images: data.md
      - My scores: scores.md
      - Error rates: metrics.md
      - My algorithm: algorithms.md
      - Keep a model: models.md
      - Attacks: pad.md
      - Controls: controls.md
      - A rig: capture.md
      - Live decisions: live.md
      - Coming from Bob: from-bob.md
  - Reference:
      - experiments.md
      - protocols.md
      - reports.md
      - paper.md
      - regions.md
      - ridge.md
      - baselines.md
      - networks.md
      - simulator.md
      - clusters.md
      - formats.md
      - api.md
  - Evidence:
      - accuracy.md
      - performance.md
  - architecture.md
