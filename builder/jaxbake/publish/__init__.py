"""Tags, and the registry."""

from jaxbake.publish.push import check_pushable, push_image
from jaxbake.publish.tags import apply_tags, earned_tags, withdraw_tags

__all__ = ["apply_tags", "check_pushable", "earned_tags", "push_image", "withdraw_tags"]
