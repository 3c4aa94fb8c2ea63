"""`python -m natlab.stages MODULE.CLASS ORDER PLACE`: one job, from the file that describes it."""

import signal
import sys

from natlab.stages.handover import hand_over
from natlab.stages.lifetime import end_with_parent

if __name__ == "__main__":
    end_with_parent(signal.SIGTERM)
    if (status := hand_over(sys.argv[1:])) is None:
        from natlab.stages.job import run_job

        status = run_job(*sys.argv[1:])
    sys.exit(status)
