"""How sure a regression's coefficients are."""
