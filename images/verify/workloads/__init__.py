"""Small computations with known answers. The same code runs on a GPU and on the CPU."""
