"""The bundled backends."""
