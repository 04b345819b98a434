"""What every public function shares: its help, and its answer to R's spellings."""
