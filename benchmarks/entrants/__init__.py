"""What each contestant does for a job. Each runs in a process of its own, in its own environment."""
