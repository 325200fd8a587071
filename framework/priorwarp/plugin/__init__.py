"""How components are declared, found and built."""
