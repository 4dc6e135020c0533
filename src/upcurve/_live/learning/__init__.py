"""What a policy has learned from a ledger."""
