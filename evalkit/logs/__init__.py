"""The one reader of session logs, for tasks and for runs that were made elsewhere."""
