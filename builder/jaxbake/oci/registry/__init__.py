"""A client of the OCI distribution API. It needs no Docker daemon."""
