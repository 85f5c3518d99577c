"""The web app's backend. It serves the page and mints tokens, and the browser then talks to Ports directly."""

import os
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles

from ports_client import Ports

PORT = int(os.environ.get("APP_PORT", "3000"))

ports = Ports()
app = FastAPI(openapi_url=None)


@app.get("/ports-url", response_class=PlainTextResponse)
def ports_url() -> str:
    return os.environ["PORTS_URL"]


@app.post("/ports-token", response_class=PlainTextResponse)
def ports_token() -> str:
    # Take this from your own sign-in. Here, every visitor is the same customer.
    customer = "customer-17"
    return ports.create_token(customer, ["support"]).token


app.mount("/", StaticFiles(directory=Path(__file__).parent / "page/dist", html=True))

if __name__ == "__main__":
    print(f"The chat is at http://127.0.0.1:{PORT}", flush=True)
    uvicorn.run(app, port=PORT, log_level="warning")
