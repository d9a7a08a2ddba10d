"""The builds of JAX and torch that a cell could use, before anything is resolved."""
