from perfboard.cli import main

main()
