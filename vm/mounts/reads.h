/*
 * The version of each file in a copy-on-write mount that the guest read last. It is written to a
 * file before the guest gets the content, so that it outlasts a kill. Any thread may call.
 */
#ifndef ESQ_VM_MOUNTS_READS_H
#define ESQ_VM_MOUNTS_READS_H

#include "mux/cow.h"
#include "util/err.h"

#define READS_MAX 1000000

struct reading {
	struct cow_base version;
	uint64_t size;
	char head[16]; /* enough to tell most versions from a shortened one */
	bool only_applied; /* the guest wrote this version, and was not seen to read the file */
};

struct reads;

struct reads *reads_new(void);
void reads_free(struct reads *reads);
DEFINE_AUTO(reads_free, struct reads *)

/* Takes in what that file has, if it exists, and keeps it up to date. The name is borrowed. */
bool reads_keep_in(struct reads *reads, const char *dir, const char *name, struct err *err);

/* The sandbox's folder, for vm/mounts/originals.h; NULL until it is set. It is borrowed. */
void reads_set_home(struct reads *reads, const char *home);
const char *reads_home(const struct reads *reads);

/*
 * False if the guest never read it. `key` is that of the mount. Once READS_MAX are kept, any other
 * path may have been read, and has an unknown version.
 */
bool reads_find(struct reads *reads, const char *key, const char *path, struct reading *reading);

/* False, with errno set, if the file cannot take it. */
bool reads_put(struct reads *reads, const char *key, const char *path,
	       const struct reading *reading);

#endif
