"""Policies for fixed arms that need no prior."""
