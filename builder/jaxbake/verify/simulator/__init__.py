"""A simulated GPU and driver, on which an image's real XLA is tried. See docs/simulation.md."""
