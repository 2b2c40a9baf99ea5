"""Code that is shared by the plugins that learn from labelled audio. This package registers no hooks itself."""
