"""One module for each command, with a click command called `command`. `cli.command_loader` lists them."""
