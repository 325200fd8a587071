"""One registration under every combination of some parameters, scored against held-out data."""
