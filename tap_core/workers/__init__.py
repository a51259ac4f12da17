"""Using every core: threads for work that holds no GIL, and worker processes for the rest."""
