"""What comes back: a `Fit`, a `Population`, and their predictions."""
