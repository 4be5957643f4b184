"""What happens to a regression after its descent, on the host and on the user's own rows.

conclusion -> refinement (with a likelihood) -> separation
"""
