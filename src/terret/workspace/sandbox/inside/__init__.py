"""The program that starts inside a sandbox and runs its commands.

A bare interpreter imports this folder as `inside`. In a container that is the image's own Python, so
the code keeps to the standard library of 3.8 and to relative imports.
"""
