"""Networking that sources, the relay and producers share: addresses, authentication, HTTP and websockets."""
