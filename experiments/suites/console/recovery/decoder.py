"""A binding to the camera's native decoder."""

import os


def decode(frame):
    if frame % 256 == 255:
        os._exit(139)  # as the native library does
    return frame * 7 % 1009
