"""Reads labelled images as people bring them, and cuts them into patches to train on."""
