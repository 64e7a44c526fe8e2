"""What the plugin in Dask's scheduler and the source that reads it must agree on."""

ROUTE = "/jobtop"
"""The plugin's websocket, under the address of Dask's dashboard."""
MAX_VIEWERS = 32
