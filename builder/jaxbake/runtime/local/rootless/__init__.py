"""The `rootless` runtime: bubblewrap as the launcher."""
