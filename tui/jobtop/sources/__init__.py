"""Readers of outside systems. Each yields batches of protocol events."""
