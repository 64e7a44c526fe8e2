"""The model as tables: columns, filters and sorting, shared by the screen and the exports."""
