"""Tags, receipts, and the gate between a GPU run and a release."""
