"""The parts of the benchmark. Each takes the stage, and yields tables, targets and remarks."""
