/* A hash table of entries that live inside their owners. Zero is an empty one. */
#ifndef ESQ_VM_MOUNTS_TABLE_H
#define ESQ_VM_MOUNTS_TABLE_H

#include "util/mem.h"

struct table_entry {
	struct table_entry *next;
	uint64_t hash;
};

struct table {
	struct table_entry **buckets;
	unsigned bits;
	size_t count;
};

#define OWNER_OF(entry, type, member) ((type *)((char *)(entry)-offsetof(type, member)))

/* Several entries may have one hash, and a plain number will do as one. */
void table_add(struct table *table, struct table_entry *entry, uint64_t hash);
void table_remove(struct table *table, struct table_entry *entry);

/* The first entry with that hash, and the one after an entry; NULL if there is none. */
struct table_entry *table_find(const struct table *table, uint64_t hash);
struct table_entry *table_find_next(const struct table_entry *entry);

/* Leaves the entries to their owners. */
void table_release(struct table *table);

#endif
