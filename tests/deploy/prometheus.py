"""A real Prometheus that scrapes pods with the shipped job, and the queries that the shipped files put to it."""

import json
import re
from contextlib import asynccontextmanager

import httpx
import yaml

from ports_cli.loopback import Reservations
from ports_cli.stack.child import Child
from tests.deploy.programs import DEPLOY, program
from tests.support.processes import Process

MONITORING = DEPLOY / "monitoring"


def _as_discovered(pod, port):
    labels = {f"pod_label_{re.sub(r'[^a-z]', '_', name)}": value for name, value in pod.labels.items()}
    labels |= {"namespace": "ports", "pod_name": pod.ip, "pod_container_port_name": port["name"]}
    return {
        "targets": [f"{pod.ip}:{port['containerPort']}"],
        "labels": {f"__meta_kubernetes_{name}": value for name, value in labels.items()},
    }


@asynccontextmanager
async def prometheus(pods, folder):
    """Yields a function from an expression to its samples. A list of pods stands in for discovery."""
    [job] = yaml.safe_load((MONITORING / "prometheus.yaml").read_text())["scrape_configs"]
    job["scrape_interval"] = "2s"
    job["static_configs"] = [_as_discovered(pod, port) for pod in pods for port in pod.container["ports"]]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    with Reservations() as reservations:
        address = f"127.0.0.1:{reservations.reserve()}"
        async with httpx.AsyncClient(base_url=f"http://{address}", trust_env=False, verify=False, timeout=30) as http:

            async def is_ready():
                try:
                    return (await http.get("/-/ready")).is_success
                except httpx.TransportError:
                    return False

            async def query(expression):
                reply = (await http.get("/api/v1/query", params={"query": expression})).json()
                assert reply["status"] == "success", (expression, reply)
                return reply["data"]["result"]

            flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
            command = [await program("prometheus"), *flags]
            process = Process(Child("prometheus", command, folder / "prometheus.log", {}, is_ready, cwd=folder))
            try:
                await process.start()
                yield query
            finally:
                await process.close()


def dashboard_queries():
    """Each expression, with the labels that its legend shows."""
    return {
        target["expr"].replace("$namespace", "ports").replace("$__rate_interval", "1m"): set(
            re.findall(r"{{(\w+)}}", target["legendFormat"])
        )
        for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]
        for target in panel["targets"]
    }


def alert_selectors():
    """Each series that an alert reads, with its label matchers."""
    [group] = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    found = [re.findall(r"\b(?:ports_\w+|up\b)(?:{.*?})?", rule["expr"]) for rule in group["rules"]]
    assert all(found)
    return {selector for selectors in found for selector in selectors}


def adapter_query(metric, pods):
    """What prometheus-adapter would ask for one of an autoscaler's metrics."""
    name, external = metric[metric["type"].lower()]["metric"]["name"], metric["type"] == "External"
    rules = yaml.safe_load((MONITORING / "prometheus-adapter.yaml").read_text())["rules"]
    [rule] = [
        rule for rule in rules["external" if external else "custom"] if rule["seriesQuery"].startswith(name + "{")
    ]
    matchers = 'namespace="ports"' + ("" if external else f', pod=~"{"|".join(pod.ip for pod in pods)}"')
    query = rule["metricsQuery"].replace("<<.Series>>", name).replace("<<.LabelMatchers>>", matchers)
    return query.replace("<<.GroupBy>>", "pod")
