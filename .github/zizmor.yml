rules:
  unpinned-uses:
    config:
      policies:
        # GitHub's own actions go by tag; any other needs a commit hash.
        actions/*: ref-pin
        "*": hash-pin
