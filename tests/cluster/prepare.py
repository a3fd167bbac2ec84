"""Makes the image for the tests' cluster, and fetches what those tests would."""

import os
import subprocess

from agents import npm_programs
from cluster import TEMPLATE
from debian import Debian
from gateway import JS_SDK, OLD_SDK
from seaweed import weed_program
from support import REPOSITORY, isolate_environment

isolate_environment()
weed_program()
npm_programs(JS_SDK)
subprocess.run([REPOSITORY / "tests/venv.sh", OLD_SDK, "-c", ""], check=True)
for variant, name in [("tools", "debian"), ("base", "debian-base")]:
    Debian(variant, name)
os.environ["XDG_STATE_HOME"] = str(Debian("sdk", TEMPLATE).entry.parents[2])
settings = [f"{name}={TEMPLATE}" for name in ("IMAGES", "READY_TEMPLATE")]
settings.append(f"GATEWAY_OPTIONS=--base-image {TEMPLATE}")
subprocess.run(["make", "--silent", "image", "OUT=build/cluster-image", *settings], check=True)
