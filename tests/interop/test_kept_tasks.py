"""Tasks outlive their replica, on each binding. It is run with each SDK."""

import pytest
from recorded_set import KINDS, RecordedSet

pytestmark = pytest.mark.anyio


async def test_each_task_reads_as_its_agent_had_it_after_a_rollout_and_in_sleep(start, tmp_path):
    the_set = RecordedSet(start, tmp_path, scale={"max": 1}, conversations={"holdSeconds": 3})
    the_set.until_replicas(1)
    await the_set.run_tasks(each=2)
    the_set.roll_out()
    the_set.until_replicas(1, version="2")
    assert await the_set.assert_all_kept() == 2 * len(KINDS)
    the_set.put_to_sleep()
    the_set.restart_journal()
    await the_set.assert_all_kept_in_sleep()
