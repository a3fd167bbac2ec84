/*
 * Before an apply or an undo writes to a folder, it stores what it will replace as an entry in the
 * state folder. docs/formats.md has the layout.
 */
#ifndef ESQ_VM_REVIEW_JOURNAL_H
#define ESQ_VM_REVIEW_JOURNAL_H

#include "vm/review/changes.h"

/* Of all entries together. An undo of the largest apply must fit. */
#define JOURNAL_MAX_BYTES ((uint64_t)10 * GIB)
#define JOURNAL_MAX_ENTRIES 100

struct origin {
	const char *folder, *mount;
	const char *sandbox, *cwd; /* may be NULL */
	int64_t time; /* of the apply, in seconds since 1970 */
	bool is_undo;
};

/* While one is open, any other of the same state folder waits. */
struct journal {
	char *dir;
	int lock;
	struct origin origin; /* borrowed: for the caller to fill in before journal_keep */
	char *path; /* of the new entry, once there is one */
	int fd;
	uint64_t size;
};

#define JOURNAL_INIT ((struct journal){ .lock = -1, .fd = -1 })

/* Also clears away the temporary files of an apply that was cut short. */
bool journal_open(struct journal *journal, const char *state, struct err *err);
void journal_close(struct journal *journal);
#define auto_journal_close journal_close

/* Durably stores what the host has at each change that is due, and sets its `kept`. */
bool journal_keep(struct journal *journal, struct changes *changes, struct folder *folder,
		  struct err *err);

/* Notes where the outcome was another, and drops the oldest entries beyond the limits. */
void journal_finish(struct journal *journal, const struct changes *changes);

/* The entries' paths, oldest first. */
bool journal_list(const struct journal *journal, struct strlist *paths, struct err *err);

struct step {
	char *path;
	uint32_t old_mode, old_uid, old_gid;
	struct timespec old_mtime;
	const char *old_data; /* borrowed */
	uint64_t old_size;
	struct version written;
	bool skipped;
};

/* Zero is empty. Release it after a failure too. */
struct entry {
	struct origin origin;
	struct strlist texts; /* of the origin */
	struct step *steps; /* in tree order, with tidy paths */
	size_t count, capacity;
	bool finished;
	size_t parsed; /* a torn record may follow */
	void *mapped;
	size_t mapped_len;
};

bool entry_parse(struct entry *entry, const char *data, size_t len, struct err *err);
bool entry_load(struct entry *entry, const char *path, struct err *err);
void entry_release(struct entry *entry);
#define auto_entry_release entry_release

#endif
