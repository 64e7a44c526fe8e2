"""Requests to a ProActive server: REST, the scheduler's websocket, and the messages that both carry."""
