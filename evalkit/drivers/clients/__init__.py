"""Real coding clients, each run in a sandbox between a proxy for the tool and a relay for the provider."""
