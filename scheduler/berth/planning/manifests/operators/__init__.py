"""The pods that operators make from their resources, a file for each operator."""
