"""The same as `scd train`."""

import sys

from scd.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
