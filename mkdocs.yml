site_name: bigspectral
site_description: Spectral clustering of data too big for other tools
use_directory_urls: false

theme:
  name: material
  # With no web fonts, the site loads nothing from elsewhere.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [style.css]

nav:
  - Quick start: index.md
  - Guide:
      - Settings and the report: settings.md
      - Using the clusters: using.md
      - Networks and meshes: networks.md
      - Large data: large-data.md
      - Dask clusters: dask.md
      - Plots and the explorer: plots.md
      - From scikit-learn or dask-ml: migrating.md
      - Examples: examples.md
  - Method:
      - How it works: method.md
      - Labelling: labelling.md
      - Quality: quality.md
      - Benchmarks: benchmarks.md
  - Reference:
      - Python API: api.md
      - Command line: cli.md
      - Input formats: formats.md
      - The result store: store.md
  - Contributing: contributing.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
