"""What the user has set, in the config folder."""
