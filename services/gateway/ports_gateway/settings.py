"""The gateway's settings."""

from typing import Annotated

from pydantic import FilePath
from pydantic_settings import NoDecode

from ports_common.base.settings import (
    BY_COMMAS,
    Address,
    ListenAddress,
    ModelSettings,
    OutboundSettings,
    ServiceSettings,
)
from ports_common.service.stream_limit import StreamSettings


class GatewaySettings(ServiceSettings, ModelSettings, OutboundSettings, StreamSettings):
    listen: ListenAddress = Address("127.0.0.1", 8080)
    # gRPC targets. With `dns:///NAME:PORT`, calls are spread over every address that the name has.
    admission_address: str = "127.0.0.1:50051"
    streamer_address: str = "127.0.0.1:50052"
    mcp_url: str = "http://127.0.0.1:8081"
    # With this, the gateway speaks TLS to admission and the streamer, and trusts only these authorities.
    tls_ca_file: FilePath | None = None
    # Origins whose pages may call the API, or `*`.
    cors_origins: Annotated[tuple[str, ...], NoDecode, BY_COMMAS] = ()
