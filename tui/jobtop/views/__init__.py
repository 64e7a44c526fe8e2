"""The model as tables, for the screen and the exports. `catalog` lists them, and `base` is what they are made of."""
