import asyncio

from rollcast_operator.work_queue import JobKey, WorkQueue


def test_one_namespace_cannot_hold_every_worker():
    async def scenario():
        queue = WorkQueue(per_namespace=2)
        for key in (*(JobKey("stalled", name) for name in "abc"), JobKey("healthy", "a")):
            queue.add(key)
        taken = [str(await queue.take()) for _ in range(3)]
        assert (taken, len(queue)) == (["stalled/a", "stalled/b", "healthy/a"], 1)
        queue.done(JobKey("stalled", "a"), requeue_after=None)
        assert (str(await queue.take()), len(queue)) == ("stalled/c", 0)

    asyncio.run(scenario())
