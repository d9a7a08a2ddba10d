"""The `layers` engine: jaxbake writes every layer above the `system` stage itself."""
