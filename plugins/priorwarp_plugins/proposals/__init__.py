"""The bundled proposals."""
