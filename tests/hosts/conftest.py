"""These tests need root and take several minutes, so only `python dev.py hosts` collects them."""

import os

collect_ignore_glob = [] if os.environ.get("LONGTAIL_TEST_HOSTS") else ["test_*.py"]
