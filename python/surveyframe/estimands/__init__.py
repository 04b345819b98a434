"""What each verb estimates, and how it reports it."""
