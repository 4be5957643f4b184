"""The one compiled loop and its driver. It names no particular model, cost or rule."""
