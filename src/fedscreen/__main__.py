from fedscreen.cli import main

main()
