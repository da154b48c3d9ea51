from zsl_edge.cli.app import main

main()
