from jaxbake.cli.main import main

main()
