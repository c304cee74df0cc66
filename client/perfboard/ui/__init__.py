"""`perfboard ui`: a page on this machine from which boards are watched, recorded and explored."""
