"""The page that `berth simulate --trace --report` writes."""
