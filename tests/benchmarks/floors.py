"""The least that each job could cost, to measure jobtop against."""

import sys

if sys.argv[1] == "textual":
    from textual.app import App
    from textual.widgets import Static

    class OneLine(App):
        def compose(self):
            yield Static("READY")

    OneLine().run()
else:
    import asyncio

    import orjson
    from websockets.asyncio.client import connect

    async def receive():
        async with connect(sys.argv[1], compression=None, proxy=None) as connection:
            while True:
                if isinstance(value := orjson.loads(await connection.recv(decode=False)), dict):
                    print(value["status"], flush=True)

    asyncio.run(receive())
