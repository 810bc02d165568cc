"""Why variants differ, and where their tokens go: from the stored calls alone, with no model."""
