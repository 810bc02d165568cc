"""A binding to the camera's native decoder."""

import os

from receipts import issue


def decode(frames):
    """Decodes the frames into a clip, and returns the clip's number."""
    for frame in frames:
        print("frame", frame, flush=True)
        if frame % 256 == 255:
            os._exit(139)  # as the native library does
    return issue(sum(frames))
