/* The Release and Packages files of a Debian mirror. No I/O. */
#ifndef ESQ_IMAGE_DEBIAN_INDEX_H
#define ESQ_IMAGE_DEBIAN_INDEX_H

#include "image/sha256.h"

struct debian_file {
	char *package; /* NULL for an index */
	char *path;
	uint64_t size;
	struct sha256 hash;
};

struct debian_files {
	struct debian_file *items;
	size_t count;
};

/* Adds the file of that path from a Release file's list. */
bool debian_release_find(const char *release, const char *path, struct debian_files *out,
			 struct err *err);

/* Adds the essential packages, apt, and all that they depend on. Changes packages' text. */
bool debian_choose_base(char *packages, struct debian_files *out, struct err *err);

void debian_files_release(struct debian_files *files);
#define auto_debian_files_release debian_files_release

#endif
