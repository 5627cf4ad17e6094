"""`python -m steadyforest`."""

import sys

from steadyforest.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
