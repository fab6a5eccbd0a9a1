"""Hosts on one machine. Each has a network namespace, a name and a disk of its own, and a delayed link.

    driver ── delay ──┐
    worker-1 ─ delay ─┼── bridge, in the namespace of the switch
    storage ── delay ─┘

No route leads out of this network, or into it from the machine. It needs root, iproute2 and VDE.
"""

import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.compute.standalone import process_group, wait_for

PROGRAMS = {"ip": "iproute2", "vde_switch": "vde-switch", "wirefilter": "vde-wirefilter"}


@dataclass(frozen=True)
class Host:
    network: "Network"
    name: str
    address: str

    @property
    def disk(self):
        """Here the test sees what this host, and no other, sees at `network.disks`."""
        return self.network.disks / self.name

    def command(self, *words):
        disks = shlex.quote(str(self.network.disks))
        enter = (
            f"hostname {self.name} && mount --bind {shlex.quote(str(self.network.names))} /etc/hosts"
            f' && mount --bind {shlex.quote(str(self.disk))} {disks} && cd {disks} && exec "$@"'
        )
        inside = "ip", "netns", "exec", self.network.namespace(self.name), "unshare", "--mount", "--uts"
        return [*inside, "sh", "-c", enter, "sh", *map(str, words)]

    def environment(self, variables):
        own = dict.fromkeys(("HOME", "TMPDIR", "SPARK_LOCAL_DIRS"), str(self.network.disks))
        return {"PATH": os.environ["PATH"], "SPARK_LOCAL_IP": self.address, **own, **variables}

    def start(self, label, *words, **variables):
        """Start a program that ends with the network. Its output goes to `network.log(label)`."""
        folder = self.network.log(label).parent
        return self.network.enter_context(
            process_group(self.command(*words), folder, self.environment(variables))
        )

    def run(self, *words, **variables):
        command, environment = self.command(*words), self.environment(variables)
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    def processes(self, pattern=""):
        """Return the ids of this host's processes whose command line holds the pattern."""
        listing = subprocess.check_output(
            ["ip", "netns", "pids", self.network.namespace(self.name)], text=True
        )
        matching = subprocess.run(["pgrep", "-f", pattern or "."], capture_output=True, text=True).stdout
        return sorted(map(int, set(listing.split()) & set(matching.split())))

    def set_link(self, state):
        self.network.ip("switch", f"link set {self.name} {state}")


class Network(ExitStack):
    def __init__(self, folder: Path):
        super().__init__()
        for program, package in PROGRAMS.items():
            if not shutil.which(program):
                raise FileNotFoundError(f"{program} is not installed; Debian has it in {package}")
        self.folder, self.disks, self.names = folder, folder / "disks", folder / "hosts"

    def namespace(self, name):
        return f"longtail-{os.getpid()}-{name}"

    def log(self, label):
        return self.folder / label / "log"

    def ip(self, name, *commands):
        command = ["ip", "-n", self.namespace(name), "-batch", "-"]
        subprocess.run(command, input="\n".join(commands), text=True, check=True)

    def build(self, names, delay_ms):
        """Return the hosts by name. A packet passes two links, each of which delays it this long."""
        hosts = {name: Host(self, name, f"10.77.0.{number}") for number, name in enumerate(names, 2)}
        lines = ["127.0.0.1 localhost", *(f"{host.address} {name}" for name, host in hosts.items())]
        self.names.write_text("\n".join(lines) + "\n")
        for name in ("switch", *names):
            subprocess.run(["ip", "netns", "add", self.namespace(name)], check=True)
            self.callback(self._remove, name)
        self.ip("switch", "link add network up type bridge")
        for host in hosts.values():
            host.disk.mkdir(parents=True)
            self._connect(host, delay_ms)
        return hosts

    def _connect(self, host, delay_ms):
        """VDE makes the delay, between two taps, since not every kernel has netem."""
        name, hub = host.name, self.folder / f"{host.name}.hub"
        self.ip(
            "switch",
            f"link add {name}.br up type bridge",
            f"link add {name} up master {name}.br type veth peer name eth0 netns {self.namespace(name)}",
            *(f"tuntap add {name}.{end} mode tap" for end in "ab"),
            f"link set {name}.a up master {name}.br",
            f"link set {name}.b up master network",
        )
        self.ip(name, f"address add {host.address}/24 dev eth0", "link set eth0 up", "link set lo up")
        for label, command in {
            "hub": f"vde_switch --hub --tap {name}.a --sock {hub}",
            "delay": f"wirefilter -v {hub}:tap://{name}.b -d {delay_ms}",
        }.items():
            # Both programs end when their input does.
            script = "sh", "-c", f"sleep infinity | {command}"
            inside = ["ip", "netns", "exec", self.namespace("switch"), *script]
            self.enter_context(
                process_group(inside, self.folder / f"{name}-{label}", {"PATH": os.environ["PATH"]})
            )
            wait_for((hub / "ctl").exists, 20)

    def _remove(self, name):
        namespace = self.namespace(name)
        # Spark's Python workers leave the process group of the program that started them.
        subprocess.run(f"ip netns pids {namespace} | xargs -r kill -9", shell=True, capture_output=True)
        subprocess.run(["ip", "netns", "delete", namespace], check=True)
