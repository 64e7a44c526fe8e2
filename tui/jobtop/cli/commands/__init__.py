"""One module for each command, with a click command called `command`. `cli.registry` lists them."""
