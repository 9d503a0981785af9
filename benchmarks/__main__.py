"""Every speed benchmark, each in a process of its own: `python -m benchmarks [NAME…]`. Keep the machine idle."""

import subprocess
import sys

NAMES = ("throughput", "harness", "proxy", "store", "cluster")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"There is no benchmark {min(unknown)}. Use any of {', '.join(NAMES)}.")
    failed = False
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}\n", flush=True)
        failed |= subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode != 0
    sys.exit(failed)
