"""From two images and an experiment to a fitted map."""
