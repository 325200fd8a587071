"""Parcellation: the regions of a template that move as one across a cohort."""
