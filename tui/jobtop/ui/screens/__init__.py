"""The full-size screens, each built from panes and widgets. `navigation` leads from one to another."""
