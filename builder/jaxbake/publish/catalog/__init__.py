"""What a repository holds, as JSON and as a page."""

from jaxbake.publish.catalog.gather import gather_catalog
from jaxbake.publish.catalog.model import Catalog, CatalogImage, GpuRun, read_catalog
from jaxbake.publish.catalog.page import catalog_page

__all__ = ["Catalog", "CatalogImage", "GpuRun", "catalog_page", "gather_catalog", "read_catalog"]
