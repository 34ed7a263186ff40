"""The same as `scd evaluate`."""

import sys

from scd.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
