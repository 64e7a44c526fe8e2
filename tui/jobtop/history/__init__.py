"""The past: what the model took in, kept so that any recent moment can be shown again."""
