"""Stands in for a spark-submit that always exits 0, as on a cluster. BEHAVIOUR says what the job did."""

import json
import os
import sys
from pathlib import Path

arguments, behaviour = sys.argv[1:], os.environ["BEHAVIOUR"]
step = next(Path(argument).stem for argument in arguments if argument.endswith(".py"))
call = {"behaviour": behaviour, "step": step, "arguments": arguments, "url": os.environ.get("SHOP_URL")}
with Path("calls.jsonl").open("a") as calls:
    print(json.dumps(call), file=calls)

flags = dict(
    argument.split("=", 1) for argument in arguments if argument.startswith("--") and "=" in argument
)
lake, run = Path(flags["--out"]), flags.get("--date") or flags.get("--run")
code, message = {"bad input": (2, "no usable ratings"), "outage": (1, "disk is away")}.get(
    behaviour, (0, None)
)
files = {}
if behaviour != "nothing":
    files[f"receipts/{flags['--receipt']}.json"] = {"run": run, "exit_code": code, "message": message}
if behaviour in ("success", "backfill"):
    files[f"runs/{run}/steps/{step}.json"] = {"seconds": 1}
if (behaviour, step) == ("success", "gate"):
    files["current.json"] = {"format": 1, "run": run}
for name, record in files.items():
    (lake / name).parent.mkdir(parents=True, exist_ok=True)
    (lake / name).write_text(json.dumps(record))
