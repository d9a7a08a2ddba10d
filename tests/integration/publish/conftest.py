from support.shelf import jaxbake, nothing_of_the_developers, shelf  # noqa: F401
