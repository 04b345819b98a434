site_name: surveyframe
docs_dir: ..
site_dir: ../../.site
exclude_docs: |
  config/
  __pycache__/
theme:
  name: readthedocs
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../../python]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
nav:
  - index.md
  - tutorial.md
  - Guides:
      - reading.md
      - designs.md
      - formulas.md
      - estimates.md
      - pipelines.md
      - imputations.md
      - large-data.md
      - weighting.md
      - two-phases.md
      - models.md
      - survival.md
      - inequality.md
      - crosstabs.md
      - publishing.md
      - sensitive-questions.md
      - randomized-response.md
      - kernel-totals.md
      - recipes.md
      - from-r.md
  - Background:
      - validation.md
      - methods.md
      - kernel-study.md
      - performance.md
      - limits.md
      - architecture.md
  - reference.md
  - changelog.md
