"""The pages of live bandits."""
