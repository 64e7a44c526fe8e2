"""What the keys of a screen of panes do: one module for each group of keys.

Dialogs and the filter bar are imported when first opened, to keep them off the start-up path.
"""
