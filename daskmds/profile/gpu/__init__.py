"""A tile on an NVIDIA GPU. Only the processes that compute such tiles import this."""
