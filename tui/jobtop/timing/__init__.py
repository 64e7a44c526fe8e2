"""When to do things: backoff, throttling, ticking, and sharing the event loop. It imports nothing else of jobtop.

`backoff` and `throttle` do not import asyncio either, since the reporter loads them into other people's programs.
"""
