site_name: surveyframe
docs_dir: ..
site_dir: ../../.site
exclude_docs: |
  config/
  __pycache__/
theme:
  name: readthedocs
extra_css:
  - manual.css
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
            extensions: [filled_help.py]
            docstring_options: { returns_multiple_items: false, returns_named_value: false }
nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - from-r.md
      - glossary.md
  - Data and designs:
      - reading.md
      - designs.md
      - recipes.md
      - weighting.md
      - two-phases.md
      - Imputations: imputations.md
      - Large data: large-data.md
  - Analysis:
      - Estimates: estimates.md
      - formulas.md
      - pipelines.md
      - crosstabs.md
      - comparing.md
      - models.md
      - survival.md
      - inequality.md
  - Publishing:
      - paper.md
      - publishing.md
  - Special methods:
      - sensitive-questions.md
      - randomized-response.md
      - kernel-totals.md
      - kernel-study.md
  - Evidence:
      - validation.md
      - performance.md
      - limits.md
      - methods.md
  - The package:
      - reference.md
      - changelog.md
      - architecture.md
      - contributing.md
