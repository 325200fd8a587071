"""Cohorts: many subjects registered to one template."""
