"""`model="auto"`: a population of small networks and a ridge regression, weighed together."""
