"""Logging in as kubectl does: the kubeconfig, and the credentials that it leads to."""
