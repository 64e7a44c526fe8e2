"""The user's `config.toml`, and the keymap that it can change."""
