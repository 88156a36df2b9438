"""Entry points that span several packages."""
