"""From a table as people save it, to numbers that a model can take, and back to labels."""
