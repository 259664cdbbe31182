"""Running a plan: the one place where the two engines meet."""
