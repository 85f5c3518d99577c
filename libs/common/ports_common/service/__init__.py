"""What makes a process a service: its start and stop, and how it speaks HTTP, gRPC and NATS."""
