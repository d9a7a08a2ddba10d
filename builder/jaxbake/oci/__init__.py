"""Images, their blobs and references, and the formats that hold them."""
