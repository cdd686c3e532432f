"""Results, written for the terminal."""
