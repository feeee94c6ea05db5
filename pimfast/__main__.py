import sys

from pimfast._cli.main import command

sys.exit(command())
