"""observe → decide → act, written the obvious way and served by `flow.serve()`."""

import httpx
from prefect import flow, task


@task
async def observe(body):
    return [each for each in body["alerts"] if each["status"] == "firing"]


@task
async def decide(alerts):
    return [each["labels"]["pod"] for each in alerts if each["labels"]["alertname"] == "HighCPU"]


@task
async def act(pods, url):
    async with httpx.AsyncClient(verify=False) as client:
        for pod in pods:
            (await client.post(url, json={"pod": pod})).raise_for_status()


@flow
async def stock(body: dict, url: str):
    await act(await decide(await observe(body)), url)


if __name__ == "__main__":
    stock.serve(name="bench", limit=4)
