/* From the initramfs to a system that can run commands. A failure ends the guest. */
#ifndef ESQ_AGENT_BOOT_H
#define ESQ_AGENT_BOOT_H

/* Loads the drivers, and keeps nothing of the disk's content: a snapshot may go on with another. */
void boot_devices(void);

void boot_from_disk(void);

/* Puts a new host name in /etc/hosts: sudo, Java and many servers look their own name up. */
void boot_list_host_name(void);
void boot_add_to_hosts_file(const char *name);

#endif
