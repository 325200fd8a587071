"""The bundled kernels."""
