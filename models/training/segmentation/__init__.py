"""Trains a whole bundle, with heads that draw masks, on sets that each label a part."""
