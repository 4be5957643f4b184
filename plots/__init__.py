"""Generated figures, and the script that draws them."""
