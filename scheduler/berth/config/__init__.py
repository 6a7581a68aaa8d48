"""The configuration file, the presets, and the plugins that they may name."""
