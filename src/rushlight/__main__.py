"""`python -m rushlight script.py`."""

import sys

from rushlight._launcher import main

if __name__ == "__main__":
    sys.exit(main())
