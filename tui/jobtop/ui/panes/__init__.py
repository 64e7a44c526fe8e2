"""The numbered panes. `base`, `table` and `export` serve any view; each other module is about one subject."""
