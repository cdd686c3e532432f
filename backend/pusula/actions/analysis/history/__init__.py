"""What an experiment leaves for later ones, and what earlier ones lead it to expect."""
