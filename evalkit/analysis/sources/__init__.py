"""Where trials come from: a store or a DataFrame. Each becomes the same `StudyData`."""
