import sys

from cbp.cli import main

sys.exit(main())
