"""List experiments."""
