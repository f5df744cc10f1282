import sys

from schedpolicy.cli.main import main

sys.exit(main())
