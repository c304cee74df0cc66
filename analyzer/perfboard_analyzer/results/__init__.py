"""What the analyses find, as Structs. Encoded, they are the JSON; schemas/ is generated from them.

Analyses build these, and `report` puts them into words. Nothing here computes or phrases.
"""
