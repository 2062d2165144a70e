def counted(number: int, noun: str) -> str:
    """Give a number with its noun, such as "1 view" or "1,200 studies"."""
    if number == 1:
        return f"1 {noun}"
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number:,} {plural}"
