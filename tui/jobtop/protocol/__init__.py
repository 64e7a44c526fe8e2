"""The wire format: event types, their validation, framing, and requests. It imports nothing else of jobtop."""
