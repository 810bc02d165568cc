"""What a trial may not see, and the workspaces and sandboxes that keep it so."""
