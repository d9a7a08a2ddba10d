"""Tags, the registry, and the gate between a GPU run and a release."""

from jaxbake.publish.promotion import Terms, promote
from jaxbake.publish.push import Publisher
from jaxbake.publish.receipts import attest
from jaxbake.publish.registry import Repository, check_pushable, split_reference
from jaxbake.publish.remote import get_remote
from jaxbake.publish.signing import signing_key
from jaxbake.publish.tags import apply_tags, earned_tags, withdraw_tags

__all__ = [
    "Publisher",
    "Repository",
    "Terms",
    "apply_tags",
    "attest",
    "check_pushable",
    "earned_tags",
    "get_remote",
    "promote",
    "signing_key",
    "split_reference",
    "withdraw_tags",
]
