"""A bad version undoes itself. `rollouts.py` has the longer scenarios."""

from cluster import agent_set, until
from trials import (
    BAD_VERSIONS,
    WORK,
    rollout,
    staying,
    ten_callers,
    until_busy,
    until_rolled_out_is,
    version,
)


def test_by_default_a_bad_version_is_rolled_back_and_no_good_pod_goes(ns):
    ns.run(version(WORK))
    good = ns.pods("s-a")
    with ten_callers(ns):
        until_busy(ns)
        ns.apply(agent_set(version(*BAD_VERSIONS["tasks"])))
        code, said = rollout(ns, "status", "--watch")
    assert code == 3 and "is rolled back" in said, said
    assert "failed" in until_rolled_out_is(ns, "False", "RolledBack")["message"]
    selector = "--field-selector=type=Warning,reason=RolloutHalted,involvedObject.name=s-a"
    assert "failed" in until("the event", lambda: ns.get("events", selector)["items"])[0]["message"]
    until("only the good pod to stay", lambda: staying(ns) == good)
