"""Stands in for a training. PyTorch is too heavy for the guest, so it calls the hook's own link."""

import time
from pathlib import Path

from jetgov._link import Link

CYCLES_A_STEP = 1e8
CLOCK = Path("/sys/class/devfreq/17000000.gpu/cur_freq")

link = Link()
link.start({"architecture": "decoder"})
while True:
    time.sleep(CYCLES_A_STEP / (int(CLOCK.read_text()) if CLOCK.exists() else 1e9))
    link.step(100)
