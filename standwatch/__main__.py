from standwatch.cli import main

main()
