"""The smallest change to a refused entry that locks."""
