from xebench.cli import main

main()
