"""Writing release tags to a registry, which has no transactions, while others may write too."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from jaxbake.errors import CheckFailed, OutsideTrouble
from jaxbake.oci.registry.image import RemoteImage
from jaxbake.oci.registry.repository import TAG_NOT_SERVED, Repository
from jaxbake.publish.holders import WITHHELD, digest_under, withdraw
from jaxbake.publish.tags import is_immutable

_MOST_WRITES = 3  # of one tag


@dataclass
class TagWriter:
    """Reads the tags and the receipts before each write, and after the last."""

    repository: Repository
    image: RemoteImage
    stem: str
    before: Mapping[str, str | None]  # each tag to write, and what it held
    check: Callable[[], None]  # raises CheckFailed unless the image may be released now
    may_hold: Callable[[str, str], bool]  # whether another digest may have a tag now
    _writes: Counter[str] = field(default_factory=Counter)

    def write(self) -> None:
        try:
            while self._write_next():
                pass
        except CheckFailed as refusal:
            if self._writes:
                self._take_back(refusal)
            raise
        except OutsideTrouble as trouble:
            if not self._writes:
                raise
            way_out = f"The tags may be split between two images: run it again. {trouble.way_out}"
            raise OutsideTrouble(trouble.cause, way_out.strip()) from trouble

    def _write_next(self) -> bool:
        now = {tag: digest_under(self.repository, tag) for tag in self.before}
        is_withheld = WITHHELD in now.values() and self.repository.is_withheld(self.image.digest)
        self.check()
        # The full tag is last, so that `ci-matrix` takes no interrupted promotion for a release.
        lacking = [
            tag
            for tag in sorted(now, key=lambda tag: tag == self.stem)
            if now[tag] != self.image.digest
            and not (is_withheld and now[tag] == WITHHELD and self._writes[tag])
        ]
        if not lacking:
            if is_withheld:
                self.repository.progress.warn(
                    "A policy of the registry withholds this image, so its tags were not read back."
                )
            return False
        rival = now[self.stem]
        if self._writes[self.stem] and self.stem in lacking and rival != self.before[self.stem]:
            self._give_way(rival, now)
        tag = lacking[0]
        if self._writes[tag] == _MOST_WRITES:
            raise OutsideTrouble(
                f"{self._name(tag)} was pushed as {self.image.digest} {_MOST_WRITES} times, but "
                f"the registry serves {now[tag] or 'nothing'}.",
                TAG_NOT_SERVED,
            )
        if self._writes[tag]:
            self.repository.progress.note(f"{tag} holds {now[tag] or 'nothing'}; writing it again.")
        self._writes[tag] += 1
        self.repository.put_manifest(self.image.manifest, tag)
        return True

    def _give_way(self, rival: str | None, now: Mapping[str, str | None]) -> None:
        """The last to write the full tag has won. Two that insisted could go on for ever."""
        for tag, digest in now.items():
            is_moving = not is_immutable(tag, self.image.fingerprint)
            if is_moving and digest == self.image.digest:
                self._hand_over(tag, rival)
        raise OutsideTrouble(
            f"Another writer has put {self._name(self.stem)} on {rival or 'nothing'} meanwhile.",
            "Agree on which image is to be the release first.",
        )

    def _take_back(self, refusal: CheckFailed) -> None:
        """A failure was attested while the tags were written."""
        try:
            for tag in reversed(self._writes):
                is_ours = digest_under(self.repository, tag) in (self.image.digest, WITHHELD)
                if is_ours and not self._hand_over(tag, self.before[tag]):
                    withdraw(self.repository, tag)
        except OutsideTrouble as trouble:
            raise OutsideTrouble(
                f"{refusal.cause} That came to light while its tags were written, and they could "
                f"not be taken back: {trouble.cause}",
                f"Promote another image, or delete {', '.join(self._writes)} from the registry.",
            ) from trouble
        self.repository.progress.warn("The tags that had been written are taken back.")

    def _hand_over(self, tag: str, digest: str | None) -> bool:
        if digest is None or digest == WITHHELD or not self.may_hold(digest, tag):
            return False
        if manifest := self.repository.manifest(digest):
            self.repository.set_tag(tag, manifest)
        return manifest is not None

    def _name(self, tag: str) -> str:
        return f"{self.repository.full_name}:{tag}"
