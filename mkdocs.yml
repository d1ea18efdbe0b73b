site_name: Rollcast
site_description: Distributed reinforcement learning that ends with the same weights, whichever processes die.
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site also opens from a folder, with no server
hooks: [scripts/docs_hook.py]
watch: [runtime, CHANGELOG.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The theme's fonts would be fetched from the network.
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.top, search.highlight]
  palette: {primary: indigo}
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [runtime]
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            filters: ["!^_"]
            line_length: 90

nav:
  - Home: index.md
  - Getting started:
      - Tutorial: tutorial.md
      - from-sb3.md
      - from-maro.md
  - Guides:
      - running.md
      - environments.md
      - simulators.md
      - algorithms.md
      - networks.md
      - losses.md
      - results.md
      - forks.md
      - sweeps.md
      - tracking.md
      - many-agents.md
      - self-play.md
      - learners.md
      - commander.md
      - episodic.md
      - messaging.md
      - kubernetes.md
      - queues.md
      - storage.md
      - operator.md
      - troubleshooting.md
  - Concepts:
      - architecture.md
      - tour.md
      - faults.md
      - arithmetic.md
      - glossary.md
  - Reference:
      - job-reference.md
      - sweep-reference.md
      - api.md
      - metrics.md
      - speed.md
      - benchmarks.md
      - contributing.md
      - repository/CHANGELOG.md
