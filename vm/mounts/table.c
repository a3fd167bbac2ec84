#include "vm/mounts/table.h"

#define FIRST_BITS 6
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

static struct table_entry **bucket_of(const struct table *table, uint64_t hash)
{
	return &table->buckets[(hash * GOLDEN_RATIO) >> (64 - table->bits)];
}

static size_t bucket_count(const struct table *table)
{
	return table->buckets ? (size_t)1 << table->bits : 0;
}

static void push(struct table *table, struct table_entry *entry)
{
	struct table_entry **bucket = bucket_of(table, entry->hash);

	entry->next = *bucket;
	*bucket = entry;
}

static void grow(struct table *table)
{
	struct table old = *table;

	table->bits = old.buckets ? old.bits + 1 : FIRST_BITS;
	table->buckets = xcalloc((size_t)1 << table->bits, sizeof(struct table_entry *));
	for (size_t i = 0; i < bucket_count(&old); i++) {
		for (struct table_entry *entry = old.buckets[i], *next; entry; entry = next) {
			next = entry->next;
			push(table, entry);
		}
	}
	free(old.buckets);
}

void table_add(struct table *table, struct table_entry *entry, uint64_t hash)
{
	if (!table->buckets || table->count >= bucket_count(table))
		grow(table);
	entry->hash = hash;
	push(table, entry);
	table->count++;
}

void table_remove(struct table *table, struct table_entry *entry)
{
	struct table_entry **link = bucket_of(table, entry->hash);

	while (*link != entry)
		link = &(*link)->next;
	*link = entry->next;
	table->count--;
}

static struct table_entry *first_with(struct table_entry *entry, uint64_t hash)
{
	while (entry && entry->hash != hash)
		entry = entry->next;
	return entry;
}

struct table_entry *table_find(const struct table *table, uint64_t hash)
{
	return table->buckets ? first_with(*bucket_of(table, hash), hash) : NULL;
}

struct table_entry *table_find_next(const struct table_entry *entry)
{
	return first_with(entry->next, entry->hash);
}

void table_release(struct table *table)
{
	free(table->buckets);
	*table = (struct table){ 0 };
}
