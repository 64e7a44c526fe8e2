from jobtop.cli.main import main

main()
