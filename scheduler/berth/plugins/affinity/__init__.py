"""Where a pod must or would rather be, by the labels of nodes and of other pods."""
