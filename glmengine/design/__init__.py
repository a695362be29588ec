"""From a table to blocks of numbers: choose the rows, learn a frozen encoding, and apply it."""
