"""rlperf beside its peers; `make peers` runs it."""
