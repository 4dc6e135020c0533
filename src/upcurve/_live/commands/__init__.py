"""Calls that change a bandit."""
