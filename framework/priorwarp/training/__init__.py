"""Training an active shape model from labelled scans."""
