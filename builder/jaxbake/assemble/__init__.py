"""From a lock to an image: downloads, source builds and the two engines."""
