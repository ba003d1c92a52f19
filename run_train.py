"""The same as `kg2019 train`, from a checkout."""

import sys

from kg2019.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
