"""Units in and out: between the user's numbers and those that the descent sees."""
