"""The built-in plugins, a folder for each family. They use only `berth` and `berth.model`."""
