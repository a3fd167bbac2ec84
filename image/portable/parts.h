/* The pieces into which an export cuts its files, and work on many of them at once. */
#ifndef ESQ_IMAGE_PORTABLE_PARTS_H
#define ESQ_IMAGE_PORTABLE_PARTS_H

#include "image/portable/portable.h"
#include "image/sha256.h"

#define PARTS_FOLDER "parts"

struct part {
	int fd; /* borrowed */
	uint64_t offset;
	size_t len;
	struct sha256 name; /* empty for zeros alone, which are not stored */
	size_t data_bytes; /* in the pages that are not all zero */
	size_t moved_bytes;
};

/* Zero is empty. */
struct parts {
	struct part *items;
	size_t count;
};

/* Adds those of a file, without their names, and returns the first. */
struct part *parts_add_file(struct parts *parts, int fd, uint64_t size);

struct portable_totals parts_total(const struct parts *parts);

/* content is PART_BYTES of room, which the thread has to itself. */
typedef bool part_work_fn(struct part *part, char *content, void *context, struct err *err);

/* Works on each, in several threads, and shows progress. The first failure stops it. */
bool parts_work(struct parts *parts, const char *progress, part_work_fn *work, void *context,
		struct err *err);

/* Reads the part from its file, and sets its name and data_bytes by what is there. */
bool part_read(struct part *part, char *content, struct err *err);

/* These compress and unpack, and set moved_bytes. What is fetched is checked against its name. */
bool part_store(struct objects *objects, struct part *part, const char *content, struct err *err);
bool part_fetch(struct objects *objects, struct part *part, char *content, struct err *err);

/* Whether that is what part_store would store under the name, as far as an import can tell. */
bool part_check(const char *name, const struct buf *stored, struct err *err);

/* The caller frees it. */
char *part_key(const char *name);

#endif
