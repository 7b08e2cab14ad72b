"""Trunk, heads, bundles, runtimes and training. Knows nothing of maps or databases."""

from ..config.privacy import keep_on_site

keep_on_site()
