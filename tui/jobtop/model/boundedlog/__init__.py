"""A log of numbered rows of any one type, bounded in length and packed by column.

`log` holds the bound, `store` a run of rows, `chunk` and `packing` the packed form, and `masks` the filtering.
"""
