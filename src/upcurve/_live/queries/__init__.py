"""Calls that only read."""
