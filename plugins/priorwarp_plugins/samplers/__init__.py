"""The bundled samplers."""
