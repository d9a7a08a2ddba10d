"""A piece for regular expressions that read large files."""


def possessive(pattern: str) -> str:
    """Any number of `pattern`, never given back, so that matching takes no memory.

    Before 3.11.5, as on Debian 12, Python loses its place after a round of such a group that fails
    halfway (CPython's gh-106052). A last alternative that never matches restores the place.
    """
    return f"(?:{pattern}|(?!))*+"
