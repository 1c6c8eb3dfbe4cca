"""Two built commits, called sides, take turns at a case. This package neither imports asv nor prints."""
