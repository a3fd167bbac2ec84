/* An image or a save as one verified file, for another machine. */
#ifndef ESQ_IMAGE_EXPORT_H
#define ESQ_IMAGE_EXPORT_H

#include "image/image.h"

/* The first member, which lists the others. They are below the two folders. */
#define EXPORT_INDEX "esq-export.json"
#define EXPORT_SAVE "save/"
#define EXPORT_BASE "base/"
#define EXPORT_VERSION 1

/* A save takes its base along, unless that can be downloaded. name is its name after an import. */
bool export_write(const struct image *image, const char *name, int fd, struct err *err);

struct import_request {
	int fd; /* borrowed; a file, since it is read more than once */
	const char *shown; /* its name in messages */
	const char *name; /* for an export, NULL keeps the one that it had */
	bool replace; /* else a name that is taken is ERR_CONFLICT */
};

bool export_detect(int fd);

/*
 * Verifies an export and adds what it holds, whole or not at all. Returns the directory of the new
 * image or save, which the caller frees.
 */
char *export_import(const struct store *store, const struct import_request *request,
		    struct err *err);

/* ERR_CONFLICT if the entry exists and may not be replaced. */
bool import_check_free(const char *entry, bool replace, struct err *err);

#endif
