"""One module a figure. `diffprobe.paper.catalog` says what such a module holds."""
