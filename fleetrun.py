"""Lets a launcher that starts only Python start Node instead, with the same arguments:

    fleetrun --xpus 0,1 node_modules/node-collectives/fleetrun.py app.js
"""
import os
import sys

if len(sys.argv) < 2:
    sys.exit(__doc__)
try:
    os.execvp("node", ["node"] + sys.argv[1:])
except OSError as error:
    sys.exit("fleetrun.py: cannot start node, which must be on PATH: {}".format(error))
