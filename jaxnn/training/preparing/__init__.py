"""From the user's arguments to a `Problem`. Whatever is wrong with them is refused here."""
