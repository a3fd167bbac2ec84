"""This host's CPU and the other one, by esq's names for them."""

import os

OWN, OTHER = ("x86_64", "arm64") if os.uname().machine == "x86_64" else ("arm64", "x86_64")
ARCH = ("--arch", OTHER)
