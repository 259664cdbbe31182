"""What the workers run. Each entry takes a contestant's arguments, does its untimed set-up, and gives a `Trial`."""
