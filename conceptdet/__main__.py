from conceptdet.cli.main import main

main()
