"""The checks that need no GPU. Each function runs in a child process of its own."""
