import asyncio
import threading

from zsl_edge.serve.queue import Workers


class Connected:
    async def is_disconnected(self):
        return False


def test_one_requests_slow_images_never_take_every_thread():
    async def both():
        workers, other_is_done = Workers(2), threading.Event()
        slow = asyncio.ensure_future(workers.map(other_is_done.wait, [60] * 1000, Connected()))
        await asyncio.sleep(0.05)
        try:
            await asyncio.wait_for(workers.map(str, [1], Connected()), 30)
        finally:
            other_is_done.set()
        return await slow

    assert all(asyncio.run(both()))
