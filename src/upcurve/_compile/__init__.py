"""Numba's settings, the cache and linking: all use of its private parts."""
