"""What is read from the cells: a density, a regression or a nearest-neighbour fit."""
