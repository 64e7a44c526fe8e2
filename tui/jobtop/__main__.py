"""`python -m jobtop`."""

from jobtop.cli.main import main

main()
