site_name: hdmpy
theme: readthedocs
strict: true
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            separate_signature: true
            filters: ["!^_"]
nav:
  - index.md
  - choosing.md
  - formulas.md
  - results.md
  - counts.md
  - did.md
  - heterogeneity.md
  - omitted_variables.md
  - learners.md
  - methods.md
  - toolbox.md
  - safeguards.md
  - Standard errors: standard_errors.md
  - dask.md
  - migrating.md
  - benchmarks.md
  - limits.md
  - api.md
  - architecture.md
