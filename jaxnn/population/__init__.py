"""Many fits in one call: planning blocks, running them, and the statistics of the result."""
