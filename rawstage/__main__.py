from rawstage.cli.main import main

main()
