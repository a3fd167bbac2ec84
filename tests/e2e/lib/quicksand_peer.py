"""Usage: quicksand_peer.py IMAGE COMMAND [SAVE]

Runs a command in the real Quicksand, prints its output, and perhaps saves the disk in this folder.
"""

import asyncio
import os
import sys
from pathlib import Path

from quicksand import Sandbox


async def main(image: str, command: str, save: str | None = None) -> None:
    # The default accelerator would probe /dev/kvm.
    async with Sandbox(image=image, accel="tcg", cpus=1, boot_timeout=300) as sandbox:
        result = await sandbox.execute(command, timeout=120)
        assert result.exit_code == 0, result.stderr
        if save:
            await sandbox.save(save, workspace=Path(".quicksand/sandboxes").resolve())
        print(result.stdout, end="")


os.environ["QUICKSAND_AUTO_INSTALL"] = "0"
asyncio.run(main(*sys.argv[1:]))
