"""Starting the verification script in a container, and keeping its report."""
