"""What the cells of one run share."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from jaxbake.errors import OutsideTrouble
from jaxbake.lock.offers import Offers
from jaxbake.lock.pythons import Pythons
from jaxbake.lock.resolver import Resolver
from jaxbake.lock.workshop import Workshop
from jaxbake.sources import Catalog, index_settings
from jaxbake.sources.memo import Once
from jaxbake.sources.settings import IndexSettings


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
