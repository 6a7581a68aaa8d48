"""A node's name, cordon, taints, ports and images."""
