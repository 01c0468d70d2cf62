"""A Ray head on loopback, which lives until its standard input closes. It prints its address."""

import os
import secrets
import sys
from unittest.mock import patch

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to loopback
    # With a token given, Ray writes none into the home folder.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}

if __name__ == "__main__":
    os.environ.update(ENVIRONMENT, RAY_AUTH_TOKEN=os.environ["RAY_AUTH_TOKEN"])
    import ray
    from ray._private.node import Node

    # Even with the dashboard and usage statistics off, that server asks cloud metadata
    # addresses where it runs. Tasks do not need it.
    with patch.object(Node, "start_api_server"):
        context = ray.init(
            "local",
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},
            include_dashboard=False,
            object_store_memory=100 << 20,
            log_to_driver=False,
            _temp_dir=sys.argv[1],
        )
    print(context.address_info["gcs_address"], flush=True)
    sys.stdin.read()
    ray.shutdown()
