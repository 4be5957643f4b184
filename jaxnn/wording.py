"""Numbers as people write them."""


def plain_number(value: float, digits: int = 4) -> str:
    """With an exponent only if it is tiny or huge."""
    return f"{value:,.0f}" if 10**digits - 1 <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
