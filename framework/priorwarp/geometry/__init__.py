"""Grids, images and maps in world coordinates (RAS, mm)."""
