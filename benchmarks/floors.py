"""Every feature through every interface, on inputs that nothing was tuned to, each beside its floor.

    python benchmarks/floors.py [SECTION…]

The last sections run the other benchmarks that have floors of their own. Use a quiet machine.
"""

import argparse
import inspect
import os
import subprocess
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from floors_library import captured, features, growth, inputs, least, noise_kinds, options, radios
from floors_programs import compiling, services, start_up

from tap_core import warm_up

SECTIONS = features, inputs, noise_kinds, radios, options, captured, least, growth, services, start_up, compiling


def main():
    own = {section.__name__: section for section in SECTIONS}
    others = ["precoding", "batches", "files", "services_speed"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=[*own, *others], help=", ".join([*own, *others]))
    sections = parser.parse_args().sections
    warm_up()
    for name in sections:
        if name in own:
            print(inspect.getdoc(own[name]), end="\n\n")
            own[name]()
        else:
            subprocess.run([sys.executable, str(Path(__file__).with_name(f"{name}.py"))], check=True)


if __name__ == "__main__":
    main()
