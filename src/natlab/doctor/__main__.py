"""`python -m natlab.doctor`, for a checkout that is not installed."""

import argparse
import sys

from natlab.doctor import SUMMARY, add_options, examine
from natlab.errors import UserError

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m natlab.doctor", description=SUMMARY)
    add_options(parser)
    try:
        examine(parser.parse_args())
    except UserError as error:
        sys.exit(f"natlab: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
