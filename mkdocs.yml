site_name: pimfast
site_description: Predict the SDK calls, cost and placement of UPMEM applications without the hardware
strict: true
# The pages can then be read from a folder. Search needs a server, such as `mkdocs serve`.
use_directory_urls: false

theme:
  name: readthedocs
  # It would be loaded from another site.
  highlightjs: false
extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: [index.md, tutorial.md, glossary.md]
  - Guides:
      - modelling.md
      - tracing.md
      - platforms.md
      - kernels.md
      - predicting.md
      - placement.md
      - devices.md
      - energy.md
  - Reference: [api.md, commands.md, formats.md, simulator.md]
  - Evidence: [accuracy.md, speed.md]
  - Developing: [architecture.md]
