"""What `jobtop map` is made of: it groups messages by shape, drafts a map from them, and tries a map on them."""
