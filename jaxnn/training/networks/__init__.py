"""The defaults for any model but a regression: its recipe, optimizer and standard scores."""
