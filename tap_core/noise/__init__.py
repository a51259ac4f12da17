"""What is noise in a window, measured before any model of the channel."""
