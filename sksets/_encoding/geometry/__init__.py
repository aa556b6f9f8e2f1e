"""What `coordinates` add to the encoding: where each element lies, and what lies near it."""
