"""The wire format: event types, their validation, and framing. It imports nothing else of jobtop."""
