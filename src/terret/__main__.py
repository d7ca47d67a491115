import sys

from terret.cli.main import main

sys.exit(main())
