"""Runs the operator: `python -m rollcast_operator`."""

import argparse
import asyncio
import gc
import logging
import os

from pydantic import ValidationError

from rollcast.extras import MissingExtraError, require
from rollcast_operator.settings import VARIABLE, Settings


def main() -> None:
    description = f"Runs TrainingJobs. Its settings are JSON in {VARIABLE}, which the chart sets."
    parser = argparse.ArgumentParser(prog="python -m rollcast_operator", description=description)
    parser.add_argument("--host", help="where metrics and probes are served (default: every IPv4 and IPv6 address)")
    parser.add_argument("--port", type=int, default=8080, help="their port (default: 8080)")
    arguments = parser.parse_args()
    try:
        require("operator", "kopf", "kubernetes")
        settings = Settings.model_validate_json(os.environ[VARIABLE])
    except KeyError:
        parser.error(f"{VARIABLE} is not set; `helm template charts/rollcast` shows what it holds")
    except (MissingExtraError, ValidationError) as error:
        parser.error(str(error))

    from kubernetes.aio.config import ConfigException

    from rollcast_operator.lease import LeaseLostError
    from rollcast_operator.service import serve

    gc.freeze()  # What has been imported stays, so no collection needs to look at it again.
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # kopf can take seconds to wind down and nothing needs saving, so the process exits without waiting for its tasks.
    try:
        asyncio.new_event_loop().run_until_complete(serve(settings, arguments.host, arguments.port))
        os._exit(0)
    except ConfigException as error:
        logging.error("no credentials for a cluster; set KUBECONFIG or run in a pod (%s)", error)
    except (LeaseLostError, OSError) as error:
        logging.error("%s", error)
    except Exception:
        logging.exception("the operator failed")
    os._exit(1)


if __name__ == "__main__":
    main()
