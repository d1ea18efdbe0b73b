import asyncio

from rollcast_operator.controller.work_queue import Key, WorkQueue


def test_one_namespace_cannot_hold_every_worker():
    async def story():
        queue = WorkQueue(per_namespace=2)
        for key in (*(Key("stalled", name) for name in "abc"), Key("healthy", "a")):
            queue.add(key)
        taken = [str(await queue.take()) for _ in range(3)]
        assert (taken, len(queue)) == (["stalled/a", "stalled/b", "healthy/a"], 1)
        queue.done(Key("stalled", "a"), again_in=None)
        assert (str(await queue.take()), len(queue)) == ("stalled/c", 0)

    asyncio.run(story())
