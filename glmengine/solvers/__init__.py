"""From blocks to the maximum of the likelihood."""
