"""The `changes` view: each change of state, and the bursts into which the screen folds them."""
