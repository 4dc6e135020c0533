"""Policies for arms whose curves are known, or are known to rise."""
