"""`conceptdet compare` for spark-submit. It takes the same arguments."""

import sys

from conceptdet.cli.main import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
