import sys

from pimfast._cli.main import main

sys.exit(main())
