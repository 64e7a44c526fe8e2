from tests.events import job


async def test_an_empty_or_uniform_column_takes_no_room_until_a_row_needs_it(dashboard, server):
    jobs = [job(id, 0, name=f"run-{id}", user="ann", state="running") for id in "12"]
    async with dashboard(jobs, size=(100, 30)) as user:
        await user.sees("run-2", "2 jobs · user ann", but_not=["USER", "GPUS"], pane="jobs")
        server.send(job("3", user="bo", state="running", gpus=2))
        await user.sees("USER", "GPUS", but_not=["user ann"], pane="jobs")
        # They stay for a while, so that the table does not jump.
        server.send(job("3", removed=True))
        await user.sees("2 jobs", "USER", "GPUS", pane="jobs")
