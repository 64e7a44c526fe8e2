"""Parses Kubernetes objects into small immutable records, which hold only what jobtop shows."""
