"""The command line.

`main` loads one module of `commands` through `registry`, and turns its errors into exit statuses. The other modules are
what the commands share.
"""
