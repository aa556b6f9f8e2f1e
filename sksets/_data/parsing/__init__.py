"""Text that holds numbers, dates, durations, or yes and no."""
