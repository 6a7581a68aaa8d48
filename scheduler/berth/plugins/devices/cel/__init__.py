"""Device selectors, which are written in CEL."""

from berth.plugins.devices.cel.selectors import CelSelector, SelectorError, selector

__all__ = ["CelSelector", "SelectorError", "selector"]
