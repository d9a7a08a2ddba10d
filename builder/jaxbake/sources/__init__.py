"""Where files come from: the user's own indexes, mirrors, proxies and credentials."""
