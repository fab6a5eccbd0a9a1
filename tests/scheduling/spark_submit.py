"""Stands in for spark-submit on a cluster, which exits 0 if its job fails. BEHAVIOUR says what it did."""

import json
import os
import sys
import time
from pathlib import Path

arguments, behaviour = sys.argv[1:], os.environ["BEHAVIOUR"]
step = next(Path(argument).stem for argument in arguments if argument.endswith(".py"))
call = {"behaviour": behaviour, "step": step, "arguments": arguments, "url": os.environ.get("SHOP_URL")}
call["urls"] = {name: url for name, url in os.environ.items() if name.startswith("SHOP_URL_FOR_")}
call["process"] = os.getpid()
with Path("calls.jsonl").open("a") as calls:
    print(json.dumps(call), file=calls)

flags = dict(
    argument.split("=", 1) for argument in arguments if argument.startswith("--") and "=" in argument
)
lake, run = Path(flags["--out"]), flags.get("--date") or flags.get("--run")
if step == "rollback":
    run = arguments[-1]
if behaviour == "hang":
    print("Application report for application_1700000000000_0042 (state: RUNNING)", flush=True)
    time.sleep(120)
failures = {
    ("bad input", "ingest"): (2, "no usable ratings"),
    ("outage", "ingest"): (1, "disk is away"),
    ("held", "gate"): (3, "the delivery is held"),
    ("refused", "gate"): (3, "the gate refused"),
    ("store outage", "publish"): (1, "store shop is away"),
    ("store outage", "rollback"): (1, "store shop is away"),
}
code, message = failures.get((behaviour, step), (0, None))
goes_on = not code or behaviour == "held"
receipt = {"run": run if goes_on else None, "exit_code": code, "message": message}
files = {}
if behaviour not in ("nothing", "crash"):
    files[f"receipts/{flags['--receipt']}.json"] = receipt
if behaviour not in ("nothing", "receipt alone") and goes_on:
    alerts = [{"subject": "deliveries", "message": message}] if code else []
    files[f"runs/{run}/steps/{step}.json"] = {"seconds": 1, "alerts": alerts}
if (behaviour, step) in [("success", "gate"), ("stale store", "gate"), ("rollback", "rollback")]:
    files["current.json"] = {"format": 2, "run": run, "path": f"runs/{run}"}
if (behaviour, step) == ("refused", "gate"):
    gate = {"accepted": False, "forced": False, "compared_with": None, "checks": []}
    times = dict.fromkeys(["started", "finished"], "2024-01-01T00:00:00Z")
    empty = {name: {} for name in ("config", "inputs", "versions", "counts", "timings")}
    files[f"runs/{run}/manifest.json"] = {
        "format": 3,
        "run": run,
        "served": "",
        "gate": gate,
        **times,
        **empty,
    }
if behaviour == "stale store":
    files["stores/unlisted.json"] = {"kind": "redis"}
for name, record in files.items():
    (lake / name).parent.mkdir(parents=True, exist_ok=True)
    (lake / name).write_text(json.dumps(record))
if behaviour == "crash":
    sys.exit(f"Parsed arguments: {arguments[-1]}")
