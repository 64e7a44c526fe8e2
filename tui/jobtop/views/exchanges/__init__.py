"""The `exchanges` view, with the listings that read the exchange log without unpacking it."""
