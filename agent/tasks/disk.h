#ifndef ESQ_AGENT_TASKS_DISK_H
#define ESQ_AGENT_TASKS_DISK_H

/* sync: writes out what is cached for the root disk. */
int sync_task(int argc, char **argv);

/* shutdown: ends every other process, frees unused blocks and leaves the root disk clean. */
int shutdown_task(int argc, char **argv);

/* Syncs, and tells the disk which blocks are free within each "START LENGTH" (MiB) on stdin. */
int trim_task(int argc, char **argv);

/* Does that for all of the root, which suits only a disk that lies over no other. It may fail. */
void disk_trim_all(void);

#endif
