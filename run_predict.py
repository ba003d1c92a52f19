"""The same as `kg2019 predict`, from a checkout."""

import sys

from kg2019.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
