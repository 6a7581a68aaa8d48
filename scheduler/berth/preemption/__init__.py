"""The search for victims, and the rules on which pods may be evicted."""
