"""Joins two interfaces with a delay of 5 ms and a loss of 1%, since not every kernel has netem."""

import collections
import random
import select
import socket
import sys
import time

DELAY = 0.005
LOSS = 0.01
ETH_P_ALL = 3
SOL_PACKET = 263
PACKET_VNET_HDR = 15


def open_port(name):
    port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL))
    # The header tells the receiver that a checksum was left to the hardware.
    port.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    port.bind((name, 0))
    return port


ports = [open_port(name) for name in sys.argv[1:]]
delayed = collections.deque()
while True:
    wait = max(0, delayed[0][0] - time.monotonic()) if delayed else None
    for port in select.select(ports, [], [], wait)[0]:
        frame, (_, _, kind, *_) = port.recvfrom(1 << 17)
        if kind != socket.PACKET_OUTGOING and random.random() >= LOSS:
            delayed.append((time.monotonic() + DELAY, ports[1 - ports.index(port)], frame))
    while delayed and delayed[0][0] <= time.monotonic():
        _, port, frame = delayed.popleft()
        port.send(frame)
