"""What the cells of one run share."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from jaxbake.cache.memo import Once
from jaxbake.errors import OutsideTrouble
from jaxbake.net.settings import IndexSettings, index_settings
from jaxbake.resolve.offers import Offers
from jaxbake.resolve.pythons import Pythons
from jaxbake.resolve.resolver import Resolver
from jaxbake.resolve.workshop import Workshop
from jaxbake.sources.catalog import Catalog


@dataclass(frozen=True)
class Session:
    settings: IndexSettings
    catalog: Catalog
    offers: Offers
    resolver: Resolver
    pythons: Pythons
    allowed: Once[bool] = field(default_factory=Once)  # whether the rules leave a cell any stack


@contextmanager
def open_session(refresh: bool = False) -> Iterator[Session]:
    try:
        with ExitStack() as stack:
            settings = index_settings()
            catalog = stack.enter_context(Catalog(refresh))
            offers = Offers(catalog)
            workshop = stack.enter_context(closing(Workshop()))
            resolver = stack.enter_context(closing(Resolver(offers, workshop)))
            yield Session(settings, catalog, offers, resolver, Pythons(catalog, workshop, refresh))
    except OSError as error:
        raise OutsideTrouble(
            f"Planning stopped: {error}.", "Check the free space in the temporary folder."
        ) from None
