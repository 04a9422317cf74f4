"""Run a benchmark as if this processor had no AVX-512: `python benchmarks/avx2.py benchmarks/NAME.py ...`."""

import os
import sys

from harness import avx2_only

if __name__ == "__main__":
    os.execve(sys.executable, [sys.executable, *sys.argv[1:]], os.environ | avx2_only())
