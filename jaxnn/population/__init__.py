"""Many fits in one call: planning blocks, running and gathering them, and checkpoints."""
