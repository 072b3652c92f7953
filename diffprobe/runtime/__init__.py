"""Running a model over data: devices, ranks, the cache, extraction and sampling."""
