"""Fitting: prepare -> assemble -> run -> finished -> Fit. See docs/architecture.md."""
