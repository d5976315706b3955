"""The start of the `onnxkit` process."""

import gc
import sys


def run() -> None:
    # Modules live until the end. Collecting while they are imported, and at the exit, would find nothing
    # and take a fifth of a short command's time.
    gc.disable()
    from onnxkit._cli import find_command, main

    for name in sys.argv[1:2]:
        find_command(name)
    gc.freeze()
    gc.enable()
    try:
        main(prog_name="onnxkit")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
