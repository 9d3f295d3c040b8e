"""For spark-submit: run several files of jobs/ in one application, to start it only once."""

import json
import runpy
import sys

from conceptdet.spark.session import start_session

if __name__ == "__main__":
    with start_session():
        for job in json.loads(sys.argv[1]):
            sys.argv = job
            try:
                runpy.run_path(sys.argv[0], run_name="__main__")
            except SystemExit as exit:
                if exit.code:
                    raise
