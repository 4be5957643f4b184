"""What the user says about how to descend. Its parts also run inside the loop."""
