"""The scores of the first Kubernetes releases."""
