"""`python -m poolwise` is the `poolwise` command."""

import sys

from poolwise.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
