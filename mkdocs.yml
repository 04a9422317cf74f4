site_name: candy-bio
strict: true
theme:
  name: material
  font: false  # The site asks no other host for anything.
  features:
    - navigation.tabs
    - navigation.footer
    - navigation.top
    - search.highlight
    - search.suggest
    - content.code.copy
extra_css:
  - tables.css
markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
validation:
  omitted_files: warn
  anchors: warn
hooks:
  - docs/api_page.py
  - docs/commands_page.py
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
            heading_level: 2
            show_source: false
            separate_signature: true
            docstring_section_style: list
            extensions:
              - docs/api_docstrings.py
nav:
  - Start: index.md
  - Tutorials:
      - tutorials/my-images.md
      - tutorials/my-network.md
      - tutorials/my-attacks.md
      - tutorials/my-scores.md
      - tutorials/my-rig.md
      - tutorials/papers.md
  - Explanations:
      - explanations/rates.md
      - explanations/thresholds.md
      - explanations/intervals.md
      - explanations/failures.md
      - explanations/regions.md
      - explanations/ridge.md
      - explanations/baselines.md
      - explanations/networks.md
      - explanations/pad.md
      - explanations/controls.md
      - explanations/simulator.md
      - explanations/glossary.md
  - Reference:
      - reference/commands.md
      - reference/data.md
      - reference/regions.md
      - reference/protocols.md
      - reference/experiments.md
      - reference/paper.md
      - reference/algorithms.md
      - reference/networks.md
      - reference/matchers.md
      - reference/detectors.md
      - reference/simulator.md
      - reference/models.md
      - reference/inspect.md
      - reference/scores.md
      - reference/metrics.md
      - reference/reports.md
      - reference/capture.md
      - reference/live.md
      - reference/clusters.md
      - reference/formats.md
      - reference/limits.md
      - reference/from-bob.md
      - Python:
          - reference/api.md
          - reference/api/candy_bio.md
          - reference/api/candy_bio.database.md
          - reference/api/candy_bio.protocols.md
          - reference/api/candy_bio.baselines.md
          - reference/api/candy_bio.model_selection.md
          - reference/api/candy_bio.imaging.md
          - reference/api/candy_bio.metrics.md
          - reference/api/candy_bio.reports.md
          - reference/api/candy_bio.simulation.md
          - reference/api/candy_bio.rigs.md
          - reference/api/candy_bio.hardware.md
  - Evidence:
      - accuracy.md
      - performance.md
      - evidence/networks.md
      - evidence/matchers.md
      - evidence/regions.md
      - evidence/attacks.md
      - evidence/statistics.md
  - Development:
      - architecture.md
