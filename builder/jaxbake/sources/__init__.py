"""Reading the user's package indexes, wheel folders and git repositories."""
