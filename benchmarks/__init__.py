"""diffprobe beside its peers: `make bench`."""
