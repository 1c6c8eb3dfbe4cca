"""Quick answers without asv: the logic behind `rlperf env`, `scale`, `train` and `doctor`."""
