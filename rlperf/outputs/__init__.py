"""Recording what a case's work gives, and comparing two such recordings. docs/output.md gives the rules."""
