"""Calls on a whole table of cases."""
