"""Exchanges: pairing starts with ends, deciding which are slow, and the log that keeps them."""
