"""Numbers and names as people read them."""


def plain_number(value: float, digits: int = 4) -> str:
    """With an exponent only if it is tiny or huge."""
    return f"{value:,.0f}" if 10**digits - 1 <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """With a space for each character that cannot be shown, such as a line break."""
    return "".join(c if c.isprintable() else " " for c in text)
