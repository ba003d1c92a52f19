from kg2019.cli import main

main()
