"""The journal's workload, its claim and its key, and tasks that outlive their pod."""

import contextlib
import json

import pytest
from cluster import agent_set, kubectl, sample, until

from tasks import Tasks

JOURNAL, CLAIM, KEY = "s--journal", "pvc/s--journal", "secret/s--journal-key"
IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def condition(ns, kind, reason):
    """Waits until the set's condition has this reason for the present spec, and returns it."""

    def find():
        found = ns.get("as/s")
        wanted = {"type": kind, "reason": reason}
        wanted["observedGeneration"] = found["metadata"]["generation"]
        conditions = found.get("status", {}).get("conditions", [])
        return next((it for it in conditions if wanted.items() <= it.items()), None)

    return until(f"{kind} to be {reason}", find)


def ready(ns):
    assert condition(ns, "JournalReady", "Ready")["status"] == "True"


def edit(ns, **journal):
    ns.patch("as/s", {"spec": {"journal": journal}})


def uid(ns, what):
    return ns.get(what).get("metadata", {}).get("uid")


def event(ns, reason):
    selector = f"--field-selector=reason={reason},involvedObject.kind=AgentSet"
    return until(f"the event {reason}", lambda: ns.get("events", selector).get("items"))[0]


def pod_spec(ns):
    return ns.get(f"deploy/{JOURNAL}")["spec"]["template"]["spec"]


def restore(ns, saved):
    """Makes a Secret again as a backup would, with no owner."""
    metadata = {"name": saved["metadata"]["name"]}
    ns.kubectl("create", "-f", "-", stdin=json.dumps(saved | {"metadata": metadata}))


def default_class():
    classes = json.loads(kubectl("get", "storageclasses", "-o", "json"))["items"]
    metadata = [it["metadata"] for it in classes]
    return next(it["name"] for it in metadata if it["annotations"].get(IS_DEFAULT) == "true")


@contextlib.contextmanager
def no_default_class():
    name = default_class()
    kubectl("annotate", "--overwrite", "storageclass", name, f"{IS_DEFAULT}=false")
    try:
        yield name
    finally:
        kubectl("annotate", "--overwrite", "storageclass", name, f"{IS_DEFAULT}=true")


def replace_agent(ns, *flags):
    old = ns.pods("s-a")
    ns.kubectl("delete", "pod", *old, *flags)
    ns.replaced("s-a", old)
    ns.kubectl("wait", "--for=condition=Ready", "pod", *ns.pods("s-a"), "--timeout=3m")
    ns.reach("s-a")


def test_tasks_are_read_after_their_pod_has_gone_and_a_killed_pods_task_fails(ns):
    tasks = Tasks(ns)
    ns.run(tasks.agent())
    ready(ns)
    # The broker learns of a non-blocking task's end by a poll, which the kill could come before.
    tasks.finish(6, ["blocking", "streamed"])
    [running] = tasks.send(["wait"], ["non-blocking"])
    replace_agent(ns, "--grace-period=1")
    tasks.assert_all_read_as_answered()

    def failed():
        task = tasks.get([running])[running]
        return task.get("status", {}).get("state") == "TASK_STATE_FAILED" and task

    assert until("its end", failed)["metadata"] == {"kynomesh.kyno.sh/reason": "REPLICA_LOST"}


def test_the_claim_and_the_key_are_kept_whatever_changes(ns):
    ns.run(sample("journal"), journal={"maxSize": "100Mi"})
    ready(ns)
    assert condition(ns, "JournalStorage", "ClaimBound")["status"] == "True"
    claim, key, agents = ns.get(CLAIM), ns.get(KEY), ns.pods("s-journal")
    assert claim["spec"]["resources"]["requests"] == {"storage": "381Mi"}
    assert [it["metadata"]["ownerReferences"][0]["name"] for it in (claim, key)] == ["s", "s"]

    edit(ns, maxSize="1Gi", retentionSeconds=60)
    ready(ns)
    assert "--retention-seconds=60" in pod_spec(ns)["containers"][0]["args"]
    assert ns.pods("s-journal") == agents and ns.get(KEY) == key

    ns.kubectl("delete", KEY)
    assert "restore it" in condition(ns, "JournalReady", "KeyMissing")["message"]
    assert not ns.get(KEY) and ns.status("as/s")["phase"] == "Running"
    restore(ns, key)

    edit(ns, enabled=False)
    assert f"stay on the claim {JOURNAL}" in condition(ns, "JournalReady", "Disabled")["message"]
    assert not ns.get(f"deploy/{JOURNAL}") and not ns.get(f"svc/{JOURNAL}")
    edit(ns, enabled=True)
    ready(ns)
    assert uid(ns, CLAIM) == claim["metadata"]["uid"] and ns.get(KEY)["data"] == key["data"]


def test_with_no_default_class_the_records_stay_in_the_pod_until_a_class_is_named(ns):
    with no_default_class() as name:
        # The API server learns of classes by a watch.
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
        trial = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "a"}}
        dry_run = ["create", "--dry-run=server", "-f-", "-o=jsonpath={.spec.storageClassName}"]
        until(
            "no class", lambda: not ns.kubectl(*dry_run, stdin=json.dumps(trial | {"spec": spec}))
        )
        ns.apply(agent_set(sample("a")))
        assert condition(ns, "JournalStorage", "NoDefaultStorageClass")["status"] == "False"
    warning = event(ns, "NoDefaultStorageClass")
    assert warning["type"] == "Warning" and "will not outlive its pod" in warning["message"]

    edit(ns, retentionSeconds=60)
    ready(ns)
    assert "emptyDir" in pod_spec(ns)["volumes"][-1] and not ns.get(CLAIM)

    ns.kubectl("create", "quota", "none", "--hard=persistentvolumeclaims=0")
    until("the quota", lambda: ns.status("quota/none"))
    edit(ns, storageClassName=name)
    assert "exceeded quota" in condition(ns, "JournalStorage", "Refused")["message"]
    ns.settle()
    assert ns.status("as/s")["phase"] == "Running"
    ns.kubectl("delete", "quota/none")
    edit(ns, retentionSeconds=61)
    condition(ns, "JournalStorage", "ClaimBound")


@pytest.mark.long
def test_agents_serve_while_the_claim_is_unbound_and_a_corrected_class_mends_it(ns):
    ns.run(sample("a"), journal={"storageClassName": "absent"})
    with ns.no_call_fails("s-a"):
        assert '"absent"' in condition(ns, "JournalStorage", "ClaimUnbound")["message"]
    assert ns.status("as/s")["phase"] == "Running"
    assert event(ns, "ClaimUnbound")["type"] == "Warning"
    edit(ns, storageClassName=None)
    ns.kubectl("delete", CLAIM)
    ready(ns)


@pytest.mark.long
def test_a_claim_is_grown_and_until_its_volume_has_grown_the_store_keeps_within_it(ns):
    ns.apply(agent_set(sample("a")))
    ready(ns)
    before = uid(ns, CLAIM)
    ns.kubectl("create", "quota", "small", "--hard=requests.storage=3Gi")
    until("the quota", lambda: ns.status("quota/small"))
    edit(ns, maxSize="8Gi")
    assert "exceeded quota" in condition(ns, "JournalStorage", "ClaimTooSmall")["message"]
    ready(ns)
    [flag] = [it for it in pod_spec(ns)["containers"][0]["args"] if it.startswith("--max-size=")]
    assert 2**30 < int(flag.split("=")[1]) < 2 * 2**30

    ns.kubectl("delete", "quota/small")
    edit(ns, maxSize="4Gi")
    until("a larger claim", lambda: "5376Mi" in str(ns.get(CLAIM)["spec"]["resources"]))
    # The node has no driver that grows a volume, so this does its part.
    grown = json.dumps({"status": {"capacity": {"storage": "5376Mi"}}})
    ns.kubectl("patch", CLAIM, "--subresource=status", "--type=merge", "-p", grown)
    until("the whole size", lambda: f"--max-size={4 * 2**30}" in str(pod_spec(ns)))
    assert uid(ns, CLAIM) == before


@pytest.mark.long
def test_a_new_set_of_the_same_name_begins_empty_unless_the_claim_and_the_key_were_kept(ns):
    tasks = Tasks(ns)

    def begin_again():
        old = ns.pods("s-a") | ns.pods(JOURNAL)
        ns.kubectl("delete", "as/s")
        ns.run(tasks.agent())
        until("the old pods to go", lambda: not old & (ns.pods("s-a") | ns.pods(JOURNAL)))
        ready(ns)

    ns.run(tasks.agent())
    ready(ns)
    [forgotten], key = tasks.send(["hello"]), ns.get(KEY)["data"]
    begin_again()
    assert (
        ns.get(KEY)["data"] != key and tasks.get([forgotten])[forgotten]["error"]["code"] == -32001
    )

    tasks.finish(3)
    replace_agent(ns)
    ns.kubectl("patch", CLAIM, KEY, "--type=merge", "-p", '{"metadata":{"ownerReferences":null}}')
    begin_again()
    tasks.assert_all_read_as_answered()

    # The manual's way to erase the records.
    before = uid(ns, CLAIM)
    ns.kubectl("delete", CLAIM, "--wait=false")
    condition(ns, "JournalStorage", "ClaimDeleted")
    ns.kubectl("delete", "pod", *ns.pods(JOURNAL))
    until("a new claim", lambda: uid(ns, CLAIM) not in [before, None])
    ready(ns)
    erased = [*tasks.answered]
    until(
        "an empty store",
        lambda: all(it.get("error", {}).get("code") == -32001 for it in tasks.get(erased).values()),
    )


@pytest.mark.long
def test_missing_secrets_are_named_and_a_databases_key_outlives_the_set(ns):
    ns.apply(agent_set(sample("a"), journal={"keySecretName": "mine"}))
    assert "mine" in condition(ns, "JournalReady", "KeyMissing")["message"]
    ns.kubectl("create", "secret", "generic", "mine", "--from-literal=key=short")
    until(
        "its length", lambda: "32 bytes" in condition(ns, "JournalReady", "KeyMissing")["message"]
    )
    assert not ns.get(CLAIM) and not ns.get(KEY)

    edit(ns, keySecretName=None, postgres={"secretName": "team-db"}, replicas=2)
    assert "team-db" in condition(ns, "JournalReady", "CreateContainerConfigError")["message"]
    assert len(ns.pods(JOURNAL)) == 2 and not ns.get(CLAIM)
    key = ns.get(KEY)
    ns.kubectl("delete", "as/s", "--cascade=foreground")
    assert key and ns.get(KEY) == key
