"""Why a thread was late: its delays from wake-up to running, and what had its CPU."""
