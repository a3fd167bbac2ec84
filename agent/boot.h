#ifndef ESQ_AGENT_BOOT_H
#define ESQ_AGENT_BOOT_H

/* Takes the guest from the initramfs to its own disk, ready for commands. */
void boot(void);

#endif
