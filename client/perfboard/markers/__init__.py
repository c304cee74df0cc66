"""Helpers with which a program writes its own spans. Each works when copied alone."""
