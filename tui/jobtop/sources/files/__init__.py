"""Sources that read files and pipes: events, recordings and profiles."""
