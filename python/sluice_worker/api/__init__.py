"""The OpenAI and Anthropic HTTP APIs, each translated to and from one form of chat request."""
