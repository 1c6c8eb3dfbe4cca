"""The records that pass between packages: cases, sides, and what measuring them gives."""
