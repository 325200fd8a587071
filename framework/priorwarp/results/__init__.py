"""Run folders, and carrying data through them."""
