"""Learning what a BS's radio does to its channels, and simulating radios to learn from."""
