#!/usr/bin/env python3
"""count-signals NUMBER: prints how often that signal arrives, once half a second has passed without it."""

import os
import signal
import sys

wanted = [int(sys.argv[1])]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
arrived: list[signal.struct_siginfo] = []
while info := signal.sigtimedwait(wanted, 0.5 if arrived else 30):
    arrived.append(info)
print(f"count={len(arrived)}", flush=True)
if len(arrived) > 1:
    print(f"my parent is {os.getppid()}", *arrived, sep="\n", file=sys.stderr)
