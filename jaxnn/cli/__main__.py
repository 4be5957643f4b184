from jaxnn.cli import main

main()
