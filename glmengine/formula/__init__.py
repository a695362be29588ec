"""R's formula language, read by our own parser and never run as Python."""
