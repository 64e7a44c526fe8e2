"""The numbered panes. `base`, `listing`, `table` and `export` serve any view; the others have one subject each."""
