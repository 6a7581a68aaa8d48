"""Room reserved for the job that has waited longest, and who may use it meanwhile."""
