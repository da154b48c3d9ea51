"""Runs a Ray cluster of two one-core nodes on loopback, until stdin closes. Prints where it is."""

import json
import sys

from zsl_edge.cluster.session import QUIET_NODE, without_telemetry

# So that a lost node is noticed in seconds.
HEALTH_CHECKS = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}

with without_telemetry():
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    head = cluster.add_node(**QUIET_NODE, _system_config=HEALTH_CHECKS, temp_dir=sys.argv[1])
    nodes = head, cluster.add_node(**QUIET_NODE)
    raylets = [node.all_processes["raylet"][0].process.pid for node in nodes]
    print(json.dumps({"address": cluster.address, "raylets": raylets}), flush=True)
    sys.stdin.read()
    cluster.shutdown()
