"""Policies that regress outcomes on features."""
