from sizing.cli.main import main

main()
