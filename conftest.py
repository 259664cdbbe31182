"""No test reads or writes the user's cache of compiled code, nor does a process that a test starts."""

import os

os.environ["TLDB_CACHE"] = "off"
