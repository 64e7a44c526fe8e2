"""`jobtop serve`: reads the sources once, and streams them to any number of viewers."""
