"""The parts of training and evaluation that need traced findings, maps or reviews."""
