"""The guest's only program: installs and imports each module that it is given, and waits after each."""

import importlib
import os
import subprocess
import sys


def wait_for_capture(stage: str) -> None:
    os.sync()
    print("STAGE", stage, flush=True)
    input()


wait_for_capture("base")
for disk, module in zip("bcdefgh", sys.argv[1:], strict=False):
    subprocess.run(f"dd if=/dev/vd{disk} iflag=direct bs=1M status=none | tar x -C /", shell=True, check=True)
    importlib.invalidate_caches()
    importlib.import_module(module)
    wait_for_capture(module)
