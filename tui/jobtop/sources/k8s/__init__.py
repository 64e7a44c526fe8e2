"""A Kubernetes cluster, watched through its API server."""
