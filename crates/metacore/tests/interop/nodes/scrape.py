"""Reads a hub's metrics with Prometheus's own parser, and prints each sample by its name and labels."""

import json
import os
import sys
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

request = urllib.request.Request(sys.argv[1], headers={"Authorization": f"Bearer {os.environ['METACORE_TOKEN']}"})
with urllib.request.urlopen(request) as reply:
    families = text_string_to_metric_families(reply.read().decode())
samples = (sample for family in families for sample in family.samples)
print(json.dumps({" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}))
