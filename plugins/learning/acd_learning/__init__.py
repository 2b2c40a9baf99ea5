"""What the plugins that learn from labelled audio share. It registers nothing itself."""
