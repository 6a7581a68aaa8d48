"""What each node's GPUs are doing, for `berth top`."""
