"""Time longtail's exchange against Spark's shuffle, on the hosts of tests/hosts. It needs root.

There are three workers of one core each and a MinIO server, all behind delayed links. They share this
machine's cores, so a way that costs more processor time is slower here even if it sends fewer bytes.
`shuffle_job.py` describes the patterns and the ways.
"""

import argparse
import json
import subprocess
import sys

from benchmarks.cache import OUT
from benchmarks.generate import SHAPES
from tests.hosts.cluster import running_hosts

# These hosts are short of processor time and not of bandwidth, so Spark is spared compression.
PROPERTIES = {"log.level": "WARN", "executor.memory": "1g", "shuffle.compress": "false"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to shuffle_job.py.")
    parser.add_argument("--shape", choices=SHAPES, default="100m")
    options, flags = parser.parse_known_args()
    shape = SHAPES[options.shape]
    sizes = [f"--{name}={getattr(shape, name)}" for name in ("users", "items", "ratings")]

    with running_hosts() as hosts:
        job = hosts.submit("job", PROPERTIES, "benchmarks/shuffle_job.py", "s3://shop/lake", *sizes, *flags)
        log = hosts.network.log("job")
        follow = ["tail", "--lines=+1", "--follow", f"--pid={job.pid}", log]
        with subprocess.Popen(follow, stdout=sys.stderr):
            job.wait()
        if job.returncode:
            sys.exit("the job failed")
        results = [json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")]
    OUT.mkdir(parents=True, exist_ok=True)
    (OUT / f"shuffle-{options.shape}.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
