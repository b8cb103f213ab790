"""What travels and what is stored: observations, parcels, states and snapshots. No I/O."""
