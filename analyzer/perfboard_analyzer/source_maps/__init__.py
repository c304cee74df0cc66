"""JavaScript source maps: finding one for each script, and renaming its functions by it."""
