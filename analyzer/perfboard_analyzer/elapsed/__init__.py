"""How long a launched command took, what that time went on, and the processes that it ran."""
