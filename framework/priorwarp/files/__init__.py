"""Readers and writers. Conventions other than RAS mm exist only here."""
