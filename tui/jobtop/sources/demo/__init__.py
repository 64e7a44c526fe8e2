"""`demo`: a simulated cluster."""
