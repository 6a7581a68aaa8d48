"""Moving running pods to better nodes."""
