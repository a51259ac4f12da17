"""The choices of one encode. docs/codec.md gives the order in which a window meets them."""
