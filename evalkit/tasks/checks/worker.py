"""The program of a worker process: it calls each function that it is sent. It starts without importing evalkit."""

import os
import pickle
import signal
import sys
from multiprocessing.connection import Connection


def serve(connection: Connection) -> None:
    while True:
        try:
            seconds, folder, environment, sys.path, call = connection.recv()
        except (EOFError, OSError):
            return
        outcome: tuple[object, str | None]
        signal.alarm(int(seconds) + 5)  # ends a runaway call even if the parent was killed
        try:
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            function, arguments = pickle.loads(call)
            outcome = function(*arguments), None
        except BaseException as error:
            outcome = None, f"{type(error).__name__}: {error}"
        signal.alarm(0)
        try:
            connection.send(outcome)
        except OSError:
            return


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
