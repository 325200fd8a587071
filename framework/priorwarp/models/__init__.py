"""Statistical models of shapes and of deformation fields."""
