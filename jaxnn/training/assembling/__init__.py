"""From problems to the arrays of a `Block`."""
