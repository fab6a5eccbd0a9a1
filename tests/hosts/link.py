"""A cable with a delay: `link.py MILLISECONDS TAP TAP` makes two taps and passes packets between them.

Not every kernel has netem. The taps take TCP's segments uncut, up to 64 KB each, or else this process and
not the programs on the hosts would set the pace.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

# These are from linux/if_tun.h.
TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x0002, 0x1000, 0x4000
TUN_F_CSUM, TUN_F_TSO4 = 0x01, 0x02
LARGEST_PACKET = 2**16 + 64


def open_tap(name):
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI | IFF_VNET_HDR))
    fcntl.ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4)
    return tap


def relay(left, right, delay_seconds):
    other_end, under_way = {left: right, right: left}, deque()
    while True:
        pause = max(under_way[0][0] - time.monotonic(), 0) if under_way else None
        for tap in select.select(list(other_end), [], [], pause)[0]:
            under_way.append((time.monotonic() + delay_seconds, other_end[tap], os.read(tap, LARGEST_PACKET)))
        while under_way and under_way[0][0] <= time.monotonic():
            _, tap, packet = under_way.popleft()
            # A tap that is down loses the packet.
            with suppress(OSError):
                os.write(tap, packet)


if __name__ == "__main__":
    milliseconds, *names = sys.argv[1:]
    taps = list(map(open_tap, names))
    print("connected", flush=True)
    relay(*taps, float(milliseconds) / 1000)
