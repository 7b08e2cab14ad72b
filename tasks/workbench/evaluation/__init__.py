"""Scores a bundle on whole images, finding by finding. docs/workbench.md gives the rules."""
