"""A trace of jobs, played through the engine on a virtual clock."""
