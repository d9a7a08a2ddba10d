"""What a repository holds, as JSON and as a page."""
