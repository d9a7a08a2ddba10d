"""The best image for one machine, from a matrix or from a published catalog."""

from jaxbake.picking.choice import Offer, TargetMachine, best, entry_to_add
