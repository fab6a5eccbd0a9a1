"""Run `spark-submit jobs/withdraw.py ARGUMENTS` with the arguments of `longtail withdraw`."""

import sys

from longtail.cli import main

if __name__ == "__main__":
    main(["withdraw", *sys.argv[1:]])
