/*
 * Which changes a crash may have cut short. Each sync of the disk leaves a mark in each mount's
 * store: the time at which it began, and the files that were open for writing. After a crash, those
 * files and all that changed later are labelled, until the guest writes them again.
 */
#ifndef ESQ_AGENT_COW_INCOMPLETE_H
#define ESQ_AGENT_COW_INCOMPLETE_H

#include "agent/cow/layers.h"

/* Its mtime is the time, and it holds the inode numbers. */
#define COW_MARK "synced"

/* A shell script that does as incomplete_sync, once the agent and all programs have ended. */
#define INCOMPLETE_MARK_ALL \
	"sync; for m in " COW_STORE_DIR "/*/" COW_MARK "; do [ ! -e \"$m\" ] || : >\"$m\"; done"

/* A store of version 1 has no mark. */
bool incomplete_has_mark(int store);

/* Call before the guest can change anything in a mount. */
void incomplete_begin(int store);

/* Syncs the disk and renews the marks. Sets errno. */
bool incomplete_sync(void);

/* Labels the changes in every store. Call at a boot from a disk that was not closed. */
void incomplete_find(void);

/* If not, is_incomplete need not be asked. */
bool incomplete_has_any(int store);
bool is_incomplete(int upper, const char *path, const struct stat *st);

#endif
