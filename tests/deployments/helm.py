"""Runs the real `helm` on the chart, and stands in for the kubelet that would start its pods."""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

import yaml

from tests.servers.process import find_program

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deployments" / "helm" / "standwatch"
IMAGE = "registry.example/standwatch"


class Refused(Exception):
    pass


class Helm:
    """For the release `standwatch`. Without a cluster it can only render."""

    def __init__(self, folder, cluster=None, namespace="standwatch"):
        self.folder, self.namespace = folder, namespace
        self._env = {
            "PATH": f"{Path(find_program('helm')).parent}:{os.defpath}",
            "HOME": str(folder),
            "KUBECONFIG": str(cluster.kubeconfig if cluster else os.devnull),
            "IMAGE": IMAGE,
        }

    def shell(self, script):
        return self._run(["sh", "-ec", script])

    def __call__(self, *arguments):
        return self._run(["helm", "--namespace", self.namespace, *map(str, arguments)])

    def with_values(self, command, values, *flags):
        """`values` is YAML text or a dictionary."""
        file = self.folder / "values.yaml"
        file.write_text(values if isinstance(values, str) else json.dumps(values))
        return self(command, "standwatch", CHART, f"--set=image.repository={IMAGE}", "-f", file, *flags)

    def render(self, values, *flags):
        return list(filter(None, yaml.safe_load_all(self.with_values("template", values, *flags))))

    def _run(self, argv):
        done = subprocess.run(argv, cwd=ROOT, env=self._env, capture_output=True, text=True)
        if done.returncode:
            raise Refused(done.stdout + done.stderr)
        assert "PodSecurity" not in done.stderr
        return done.stdout


def one(objects, kind, name=None):
    (found,) = (each for each in objects if each["kind"] == kind and name in (None, each["metadata"]["name"]))
    return found


def content(found):
    """Of a ConfigMap or a Secret."""
    if found["kind"] == "ConfigMap":
        return found["data"]
    return {key: base64.b64decode(value).decode() for key, value in found["data"].items()}


def lay_out(pod, objects, root, uid="of-no-pod"):
    """Writes the files of a pod's `spec` under `root`. Gives its arguments and variables, with paths moved there."""
    (container,) = pod["containers"]
    volumes = {each["name"]: each for each in pod["volumes"]}
    for mount in container["volumeMounts"]:
        (folder := root / mount["mountPath"].lstrip("/")).mkdir(parents=True)
        for kind, key, name in (("ConfigMap", "configMap", "name"), ("Secret", "secret", "secretName")):
            if source := volumes[mount["name"]].get(key):
                for file, text in content(one(objects, kind, source[name])).items():
                    (folder / file).write_bytes(text.encode())

    def moved(text):
        return f"{root}{text}" if text.startswith("/") else text

    env = {"STANDWATCH_HOME": moved("/data/state")}  # as in the image
    for each in container["env"]:
        if "value" in each:
            env[each["name"]] = moved(re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], each["value"]))
            continue
        if field := each["valueFrom"].get("fieldRef"):
            env[each["name"]] = {"metadata.uid": uid}[field["fieldPath"]]
            continue
        source = each["valueFrom"]["secretKeyRef"]
        held = content(one(objects, "Secret", source["name"]))
        if source["key"] in held or not source.get("optional"):
            env[each["name"]] = held[source["key"]]
    return [moved(word) for word in container.get("args", ())], env
