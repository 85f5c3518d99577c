"""Keeps one writer from overwriting another unawares."""
