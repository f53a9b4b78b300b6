"""One module or sub-package for each outside system. Each loads only when a spec names it."""
