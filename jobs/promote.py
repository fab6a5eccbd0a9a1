"""Run `spark-submit jobs/promote.py ARGUMENTS` with the arguments of `longtail promote`."""

import sys

from longtail.cli import main

if __name__ == "__main__":
    main(["promote", *sys.argv[1:]])
