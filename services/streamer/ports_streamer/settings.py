"""The streamer's settings."""

from ports_common.settings import Address, GrpcServerSettings, ListenAddress
from ports_common.stream_limit import StreamSettings


class StreamerSettings(GrpcServerSettings, StreamSettings):
    listen: ListenAddress = Address("127.0.0.1", 50052)
