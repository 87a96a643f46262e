"""One file for each thing that is compared or tried."""
