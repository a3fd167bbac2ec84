/*
 * A guest's memory at rest, in a snapshot's directory: one sparse file, and over it page files that
 * each hold what changed since the one before. Snapshots share these files through hard links.
 */
#ifndef ESQ_IMAGE_MEMORY_H
#define ESQ_IMAGE_MEMORY_H

#include "util/fdlist.h"
#include "util/strlist.h"

#define MEMORY_FILE "memory"
#define MEMORY_PAGE (4 * KIB)
#define MEMORY_MAX_PAGE_FILES 32
#define MEMORY_MAX_MIB (256 * KIB) /* as many pages as a page file can number */

/* How many pages are moved at a time: few enough to stay in the CPU's cache. */
#define MEMORY_CHUNK_PAGES 64

struct memory {
	int base;
	size_t pages;
	struct strlist paths; /* of the page files, oldest first */
	struct fdlist files;
	uint64_t file_pages[MEMORY_MAX_PAGE_FILES];
	uint32_t *places; /* for each page: 0 if it is in the base, else its file and slot */
	size_t pages_in_files;
};

struct memory *memory_open(const char *dir, size_t pages, struct err *err);
void memory_close(struct memory *memory);
DEFINE_AUTO(memory_close, struct memory *)

/* Hard-links the memory of one snapshot into another. On failure nothing is left. */
bool memory_share(const char *from, const char *to, struct err *err);
bool memory_unlink(const char *dir, struct err *err);

/* Which page file has a page's content, from 1; 0 for the base. */
unsigned memory_file_of(const struct memory *memory, size_t page);

bool memory_read(const struct memory *memory, size_t page, size_t count, char *out,
		 struct err *err);

/* Sets marks[page] for each page that may hold data in the file. */
void memory_mark_data(int file, size_t pages, bool *marks);

/* Moves *page to the next marked one, and gives the length of the run there, up to a chunk. */
size_t memory_next_run(const bool *marks, size_t pages, size_t *page);

typedef bool memory_source_fn(void *context, size_t page, size_t count, char *out, struct err *err);

/* The pages to write, and where their content comes from. */
struct memory_selection {
	const bool *marks;
	size_t pages;
	memory_source_fn *read;
	void *context;
};

/* Makes the sparse file, with zeros for every other page; or adds page file number index. */
bool memory_write_base(const char *dir, const struct memory_selection *selection, struct err *err);
bool memory_write_pages(const char *dir, size_t index, const struct memory_selection *selection,
			struct err *err);

/* Writes pages into a sparse file that no other snapshot shares yet. */
bool memory_amend_base(const char *dir, const struct memory_selection *selection, struct err *err);

#endif
