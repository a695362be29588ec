"""Results as text, plots and exports."""
