"""A thousand tasks through each change, under `kynomesh up`. `make scenarios` runs it on each SDK."""

import asyncio

import pytest
from recorded_set import KINDS, RecordedSet

pytestmark = pytest.mark.anyio
# Of each kind, in each of four rounds.
EACH = 28


async def test_a_thousand_tasks_read_as_their_agent_had_them(start, tmp_path):
    the_set = RecordedSet(start, tmp_path, scale={"min": 3, "max": 3})
    the_set.until_replicas(3)
    await the_set.run_tasks(EACH)

    the_set.edit(scale={"min": 1, "max": 1})
    the_set.until_replicas(1)
    scaled_away = await the_set.assert_all_kept()
    assert scaled_away > 0
    await the_set.run_tasks(EACH)

    the_set.roll_out()
    the_set.until_replicas(1, version="2")
    assert await the_set.assert_all_kept() == 2 * EACH * len(KINDS)
    await the_set.run_tasks(EACH)

    # The last round runs while the journal is down and comes back.
    asyncio.get_running_loop().call_later(0.5, the_set.kill_journal)
    await the_set.run_tasks(EACH)
    the_set.put_to_sleep()
    await the_set.assert_all_kept_in_sleep()
    the_set.restart_journal()
    await the_set.assert_all_kept_in_sleep()
    assert len(the_set.answered) >= 1000
    print(f"{len(the_set.answered)} tasks kept, {scaled_away} of them through the scale-down")
