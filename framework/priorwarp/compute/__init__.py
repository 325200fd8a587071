"""Numerical building blocks that run on any back end."""
