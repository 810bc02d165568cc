"""`start()` returns at once. The export goes on in the background, and writes export.done when it is over."""

import threading
import time
from pathlib import Path

from receipts import issue


def start():
    threading.Thread(target=_export, daemon=True).start()


def _export():
    time.sleep(3)
    Path("export.part").write_text(f"confirmation {issue()}\n")
    Path("export.part").rename("export.done")
