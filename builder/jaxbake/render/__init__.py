"""Lock -> images/<id>/."""
