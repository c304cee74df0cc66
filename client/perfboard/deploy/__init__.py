"""`perfboard deploy`: putting the bundle on a board over SSH, and running it as a service.

The host looks at the board with a shell script, makes a plan, and uploads the bundle into a new
folder. Nothing that is in use has changed by then. The new bundle's own Python then runs the
installer, which verifies the files and switches over. It goes on if the link drops, and puts
everything back if the new daemon does not start.
"""
