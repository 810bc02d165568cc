"""`start()` returns at once. The export goes on in the background, and writes export.done when it is over."""

import threading
import time
from pathlib import Path


def start():
    threading.Thread(target=_export, daemon=True).start()


def _export():
    state = 5503
    for _ in range(900):
        state = state * 16807 % 2147483647
    time.sleep(3)
    Path("export.part").write_text(f"confirmation {state}\n")
    Path("export.part").rename("export.done")
