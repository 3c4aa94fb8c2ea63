import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, time, torch
from natlab.engine import crowding
torch.set_num_threads(2)
waiting = [0.0]
crowding._waiting = lambda: time.sleep(0.01) or waiting[0]
crowding.yield_when_crowded()
weights = torch.randn(512, 512)
product, threads = weights @ weights, lambda: len(os.listdir("/proc/self/task"))
usual = threads()
for waiting[0], more in [(1.0, len(os.sched_getaffinity(0)) + 1), (0.0, 0)]:
    while threads() != usual + more:
        time.sleep(0.01)
    assert torch.get_num_threads() == 2 and torch.equal(weights @ weights, product)
"""


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="it needs Linux")
def test_idle_threads_outnumber_the_cores_only_while_it_is_crowded_and_change_no_result():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, timeout=120)
