"""From trials to verdicts. Imports the store, and nothing that runs trials."""
