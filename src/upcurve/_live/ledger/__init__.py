"""A bandit's events, in memory or in a store."""
