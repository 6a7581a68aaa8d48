"""GPU time by queue and model, from a ledger and from the pods that remain."""
