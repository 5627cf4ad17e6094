site_name: steadyforest
site_description: Accurate random forests that measure their own seed noise, and cut it.
use_directory_urls: false  # So that the site opens from a folder, without a server.

nav:
  - Home: index.md
  - A first model: getting-started.md
  - How to:
      - Choose a model: models.md
      - Dates and text: derived-columns.md
      - Tune a model: tuning.md
      - Validate a model: validation.md
      - Price claims: claims.md
      - Backtest a forecast: forecast.md
      - Explain a model: explain.md
      - Select columns: findings.md
      - Estimate an effect: effects.md
      - Survival: survival.md
      - Fill gaps: imputation.md
      - Serve a model: deploy.md
      - Monitor and retrain: retraining.md
      - Quantiles and clusters: tasks.md
      - Audit any estimator: audit.md
      - From scikit-learn: scikit-learn.md
      - More than one machine: scale-out.md
  - Methods:
      - Seed noise: seed-noise.md
      - The boosted forest: boosted-forest.md
      - Steady and oblique forests: steady-forest.md
      - Scores and decisions: scores.md
      - Counts and intervals: amounts.md
      - Explanations and selection: explain-methods.md
      - Drift and updates: retraining-methods.md
      - Speed: benchmarks.md
      - Spam and MNIST: case-studies.md
      - SARF: sarf.md
  - Reference:
      - Glossary: glossary.md
      - Command line: command-line.md
      - Python API:
          - Overview: api.md
          - Estimators: api-estimators.md
          - Functions: api-functions.md
          - Results: api-results.md
          - Plots: api-plots.md
      - Reading tables: tables.md
      - Model files: model-files.md
      - Export: export.md
      - Changelog: changelog.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  palette:
    primary: teal
    accent: teal
  features: [navigation.sections, navigation.footer, content.code.copy]

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 2

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true  # The estimators' docstrings are completed when they are imported.
            docstring_style: numpy
            docstring_section_style: list
            separate_signature: true
            show_source: false
            show_bases: false
            show_root_toc_entry: false
            show_root_full_path: false
