"""The least that durable intake can be: one route that commits each request to SQLite."""

import json
import sqlite3
import sys

import uvicorn
from fastapi import FastAPI, Request

app = FastAPI()
database = sqlite3.connect(sys.argv[2])
database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE signals (body TEXT)")


@app.post("/agent/signals")
async def take(request: Request):
    with database:
        database.execute("INSERT INTO signals VALUES (?)", [json.dumps(await request.json())])
    return {"accepted": 1}


uvicorn.run(app, port=int(sys.argv[1]), access_log=False, log_level="warning")
