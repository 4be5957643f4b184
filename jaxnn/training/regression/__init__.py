"""All that is particular to regressions: before the descent, within it and after it."""
