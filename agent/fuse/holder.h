/*
 * Tells when a program's locks on a file have ended. FUSE would say so with a flush or a release,
 * but only at the price of a request for every open and close of every file. So we find the open
 * file through which a lock was taken, and put it in an epoll set, which does not keep it open.
 * One thread at a time may call these.
 */
#ifndef ESQ_AGENT_FUSE_HOLDER_H
#define ESQ_AGENT_FUSE_HOLDER_H

#include "mux/files.h"

struct holder {
	pid_t pid;
	int fd; /* in that process, if closing it ends the locks, as with F_SETLK; else -1 */
	int epoll; /* -1 if the file was not found. The locks then last as long as the process */
};

/* For these three, the thread that asks for the lock must still be waiting for its reply. */
struct holder holder_find(const struct files_lock *lock);
bool holder_is_process(const struct files_lock *lock);

/* Starts writing back the pages of the file that were changed through mappings. */
void holder_write_back(const struct files_lock *lock);

bool holder_is_there(const struct holder *holder);
void holder_release(struct holder *holder);

#endif
