"""HTTP with the user's own mirrors, proxies, CAs and credentials."""
