"""The logic of `jobtop map`: it groups messages by shape, drafts a map from them, and tries a map on them."""
