"""What jobtop knows about the monitored systems. It does no I/O and reads no clock: the time is an argument.

A `Fleet` has a `Stream` for each source and a `Cluster` for each system. `Stream.apply_batch` validates events, and
`Cluster.apply` folds each into the cluster's tables.
"""
