"""What the manual shows is accepted as it is written, by kynomesh and by kubectl.

The manifests here are text, since how YAML reads a word such as `Off` is what is tested.
"""

import json
import os
import re
import subprocess
import textwrap

import pytest
from cluster import DEPLOY, KUBECTL, kubectl, run, until

KYNOMESH = os.environ["KYNOMESH"]
PAGES = [DEPLOY.parent / "README.md", *sorted((DEPLOY.parent / "docs").glob("*.md"))]
HEAD = "apiVersion: kynomesh.kyno.sh/v1alpha1\nkind: {}\nmetadata: {{name: s}}\nspec:\n"
AGENTS = "agents: [{name: a, container: {image: a}}, {name: b, container: {image: b}}]\n"
OUTSIDE_AGENTS = ("spec:", "journal:", "security:", "templates:")

# Where each `field: value` in the manual's sentences belongs, or None if it is not a set's.
PLACES = {
    "Authorization": None,
    "Connection": None,
    "enable": None,
    "a2a.passthrough": "a2a:\n  {}",
    "driftReload": "{}",
    "enabled": "journal:\n  {}",
    "halt": "updateStrategy:\n  {}",
    "holdIdle": "conversations:\n  {}",
    "holdSeconds": "conversations:\n  {}",
    "idleSeconds": "scale:\n  min: 0\n  {}",
    "isolateTasks": "security:\n  {}",
    "journal": "{}",
    "journal.enabled": "journal:\n  {}",
    "maxSurge": "updateStrategy:\n  rollingUpdate:\n    {}",
    "scale.min": "scale:\n  {}",
    "scope": "rateLimit:\n  {}",
    "shareProcessNamespace": "{}",
    "topology": "security:\n  {}",
    "traffic": "security:\n  allowFrom:\n    {}",
}


def document(kind, spec):
    return HEAD.format(kind) + textwrap.indent(spec, "  ") + "\n"


def whole(part):
    """The part as it is if it is a manifest, or else in its place in a set."""
    if part.startswith("apiVersion:"):
        return part
    if part.startswith(OUTSIDE_AGENTS):
        spec = AGENTS + textwrap.dedent(part.removeprefix("spec:\n"))
        return document("AgentSet", f"pattern: Supervisor\nentry: a\n{spec}")
    if not part.startswith("- name:"):
        part = "- name: a\n" + textwrap.indent(part, "  ")
    if "container:" not in part:
        part += "\n  container: {image: a}"
    return document("AgentSet", f"pattern: Supervisor\nentry: {part.split()[2]}\nagents:\n{part}")


def shown():
    for page in PAGES:
        text = page.read_text()
        blocks = re.findall(
            r"^(?:```ya?ml|cat >\S+ya?ml .*?)\n(.*?)^(?:```|EOF)$", text, re.MULTILINE | re.DOTALL
        )
        for field, value in re.findall(r"`([\w.]+): ([^`\n]+)`", text):
            if place := PLACES[field]:
                blocks.append(place.format(f"{field.split('.')[-1]}: {value}"))
        yield from (pytest.param(whole(block), id=page.name) for block in blocks)


def validate(manifest):
    return run(KYNOMESH, "validate", "-", stdin=manifest)


def dry_run(manifest, *flags):
    return kubectl("apply", "--dry-run=server", *flags, "-f", "-", stdin=manifest)


def accept(manifest):
    assert "is valid" in validate(manifest)
    if "kind: Configuration" not in manifest:
        assert "dry run" in dry_run(manifest) and "dry run" in dry_run(manifest, "--server-side")


@pytest.mark.parametrize("manifest", list(shown()))
def test_what_the_manual_shows_is_accepted(manifest):
    accept(manifest)


def choices(schema, field=""):
    """Each value of an enum in a schema, with the name of its field."""
    yield from ((field, value) for value in schema.get("enum", []) if isinstance(value, str))
    for name, inner in schema.get("properties", {}).items():
        yield from choices(inner, name)
    if "items" in schema:
        yield from choices(schema["items"], field)


def test_every_choice_is_accepted_with_no_quotes():
    peer = (
        "name: a\ncontainer: {image: a}\ntopology: {peers: [{name: b, url: 'http://b', kind: @}]}"
    )
    manifests = {
        "deduplicate": whole("journal: {deduplicate: [@]}"),
        "holdIdle": whole("conversations: {holdIdle: @}"),
        "kind": document("AgentDeploy", peer),
        "operations": whole("security: {rules: [{operations: [@]}]}"),
        "pattern": document("AgentSet", f"pattern: @\nentry: a\n{AGENTS}"),
        "scope": whole("rateLimit: {scope: @}"),
        "topology": whole("security: {topology: @}"),
        "type": whole("updateStrategy: {type: @}"),
    }
    found = set()
    for plural in ["agentsets", "agentdeploys"]:
        crd = json.loads(kubectl("get", f"crd/{plural}.kynomesh.kyno.sh", "-o", "json"))
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        found |= set(choices(schema["properties"]["spec"]))
    assert {field for field, _ in found} == set(manifests)
    for field, value in sorted(found):
        accept(manifests[field].replace("@", value))


@pytest.mark.parametrize("value", ["On", "enforce", "0", "{}"])
def test_a_bad_topology_is_refused_with_the_choices(value):
    manifest = whole(f"security: {{topology: {value}}}")
    for command in [
        [KYNOMESH, "validate", "-"],
        [*KUBECTL, "apply", "--dry-run=server", "-f", "-"],
    ]:
        done = subprocess.run(command, input=manifest, capture_output=True, text=True, check=False)
        assert done.returncode == 1
        assert re.search("spec.security.topology.*Off.*Audit.*Enforce", done.stderr), done.stderr


def test_the_controller_reads_off_as_kubectl_sends_it(ns):
    ns.kubectl("apply", "-f", "-", stdin=whole("security: {topology: Off}"))
    assert ns.get("as/s")["spec"]["security"] == {"topology": False}
    assert until("an agent", lambda: ns.get("ad/s-a"))["spec"]["security"] == {"topology": "Off"}


def test_kubectl_reads_rendered_text_as_text():
    words = [
        "Off",
        "y",
        "N",
        "1e3",
        "0644",
        "0o7",
        "0x1f",
        "1_000",
        "12:30",
        "2001-01-01",
        "~",
        "=",
    ]
    manifest = whole(f"container: {{image: a, args: {json.dumps(words)}}}")
    rendered = run(KYNOMESH, "render", "-", stdin=manifest)
    read = kubectl(
        "create", "--dry-run=client", "-f", "-", "-o", "jsonpath={..args}", stdin=rendered
    )
    assert read.count(json.dumps(words, separators=(",", ":"))) == 2, read


def test_the_webhook_reads_off_and_warns_of_closed_ports():
    manifest = whole("security: {topology: Off, allowFrom: {metrics: []}}")
    command = [*KUBECTL, "apply", "--dry-run=server", "-f", "-"]

    def warnings():
        done = subprocess.run(command, input=manifest, capture_output=True, text=True, check=True)
        return done.stderr

    assert "spec.security.allowFrom.traffic: is not set" in until("the webhook", warnings)
