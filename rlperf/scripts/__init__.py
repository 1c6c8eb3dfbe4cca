"""Running somebody's unedited script inside a side, whole or in turns, and reading what it measured."""
