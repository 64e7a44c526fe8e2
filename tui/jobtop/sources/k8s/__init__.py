"""The Kubernetes source, which watches a cluster through its API server.

`auth/` logs in, `apiserver/` makes the requests, `parsing/` reduces each object to a record, and `translation/` turns
the records into events. `list_watch` keeps one resource current, and `source` runs it all.
"""
