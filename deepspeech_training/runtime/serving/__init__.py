"""A server that speaks Vosk's WebSocket protocol, and a page to try it. It needs aiohttp."""
