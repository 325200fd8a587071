"""Starting a plugin's package."""
