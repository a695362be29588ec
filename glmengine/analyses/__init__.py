"""What people ask of a fitted model: one file each."""
