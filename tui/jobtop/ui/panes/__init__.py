"""The framed panes: one module for each subject."""
