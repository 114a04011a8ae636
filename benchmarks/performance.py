"""Regenerate the tables of docs/performance.md: `python benchmarks/performance.py [SECTION ...]`.

It needs Linux, the `test` extra, and the peers: `FORCE_NO_CUDA=1 pip install pyscamp quickmp prince`.
"""

import os
import sys

for name in "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "DASK_NUM_WORKERS":
    os.environ[name] = "2"

if __name__ == "__main__":
    import scale
    import speed_features
    import speed_profile
    import speed_streams

    sections = {
        call.__name__: call
        for module in (speed_profile, speed_streams, speed_features, scale)
        for call in module.SECTIONS
    }
    for section in sys.argv[1:] or sections:
        sections[section]()
