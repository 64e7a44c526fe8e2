"""What every view is built from. Nothing here knows a particular view."""
