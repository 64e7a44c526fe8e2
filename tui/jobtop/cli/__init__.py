"""The command line.

`main` loads one module of `commands` through `command_loader`, and turns its errors into exit statuses. The other
modules are what the commands share.
"""
