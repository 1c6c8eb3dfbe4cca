"""The suite. It runs against each commit's installed rlperf, so newer features come through `require`."""

DEVICES = ["cpu", "gpu"]
FORMS = ["fused", "portable"]
