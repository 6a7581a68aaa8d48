"""Claims, volumes and attach limits."""
