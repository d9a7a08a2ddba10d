"""Text that comes from the user: decoding it, and quoting it in a message."""

import re

LONGEST_QUOTE = 80


def quoted(text: str) -> str:
    """The user's text, fit for a message: short, on one line, without credentials."""
    if "@" in text.replace("@sha256:", ""):
        before, _, after = text.rpartition("@")
        if "://" in before:
            text = f"{before.partition('://')[0]}://***@{after}"
        elif ":" in before:
            text = f"***@{after}"
    text = re.sub(r"(?s)\?.*=.*", "?***", text[: 4 * LONGEST_QUOTE])
    text = text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "..."
    # A full-width or Cyrillic letter can look just like the one that was meant.
    odd = next((character for character in text if not character.isascii()), None)
    return repr(text) + (f" (with the non-ASCII character U+{ord(odd):04X})" if odd else "")
