"""From a commit to a built side, which is kept for the next command. Nothing here needs asv."""
