"""The bundled likelihoods."""
