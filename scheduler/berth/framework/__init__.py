"""The plugin contract, and how a profile runs its plugins."""
