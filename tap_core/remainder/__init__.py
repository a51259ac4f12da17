"""Coding amplitudes beam by beam: the remainder, for what rays describe badly."""
