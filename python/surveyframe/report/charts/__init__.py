"""Charts, as altair objects that can be changed further and saved."""
