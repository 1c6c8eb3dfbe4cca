rules:
  unpinned-uses:
    config:
      policies:
        # GitHub's own actions go by tag; any other needs a commit hash.
        actions/*: ref-pin
        "*": hash-pin
  self-repository:
    # actionlint does not know the `$/` form yet. For a reusable workflow, `./` means the same commit.
    disable: true
