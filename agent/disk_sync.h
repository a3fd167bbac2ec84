/* Writes the guest's changes to a disk that is kept, long before the kernel would. */
#ifndef ESQ_AGENT_DISK_SYNC_H
#define ESQ_AGENT_DISK_SYNC_H

#include <stdbool.h>

/* Until this, disk_sync_soon does nothing. */
void disk_sync_enable(void);

/* The same, and it also syncs every few seconds, for work that goes on long. Sets errno. */
bool disk_sync_regularly(void);

/* Call when a command has ended. Never waits. */
void disk_sync_soon(bool is_task);

#endif
