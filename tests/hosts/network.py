"""Hosts on one machine. Each has a network namespace, a name and a disk of its own, and a delayed link.

    driver ── delay ──┐
    worker-1 ─ delay ─┼── bridge, in the namespace of the switch
    storage ── delay ─┘

No route leads out of this network, or into it from the machine. It needs root and iproute2.
"""

import os
import shlex
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.compute.standalone import process_group, wait_for

LINK = Path(__file__).with_name("link.py")
# A link costs processor time for each packet. Left alone, TCP would pace an upload in many small ones.
TCP_SETTINGS = "net.ipv4.tcp_congestion_control=reno", "net.ipv4.tcp_min_tso_segs=44"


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
        name, switch = host.name, self.namespace("switch")
        link = ["ip", "netns", "exec", switch, sys.executable, "-I", LINK, str(delay_ms), name, "eth0"]
        log = self.log(f"{name}-link")
        self.enter_context(process_group(link, log.parent, {"PATH": os.environ["PATH"]}))
        assert wait_for(log.read_text, 20).startswith("connected"), log.read_text()
        self.ip("switch", f"link set {name} up master network", f"link set eth0 netns {self.namespace(name)}")
        self.ip(name, f"address add {host.address}/24 dev eth0", "link set eth0 up", "link set lo up")
        tuned = host.run("sysctl", *TCP_SETTINGS)
        assert not tuned.returncode, tuned.stderr

    def _remove(self, name):
        namespace = self.namespace(name)
        # Spark's Python workers leave the process group of the program that started them.
        subprocess.run(f"ip netns pids {namespace} | xargs -r kill -9", shell=True, capture_output=True)
        subprocess.run(["ip", "netns", "delete", namespace], check=True)
