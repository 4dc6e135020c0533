"""Policies for fixed arms that keep a posterior."""
