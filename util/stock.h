/*
 * Things that are slow to make, made ahead of need by a thread of the stock's own. Each kind is on
 * a shelf, which goes once it is idle or what it is made from has gone. Any thread may call.
 */
#ifndef ESQ_UTIL_STOCK_H
#define ESQ_UTIL_STOCK_H

#include "util/mem.h"

#define STOCK_SHELF_MAX 32
#define STOCK_IDLE_MS 600000

struct stock;

struct stock_maker {
	void *(*make)(const void *recipe); /* NULL ends the shelf */
	void (*drop)(void *item);
	void (*free_recipe)(void *recipe);
	size_t shelves; /* past this many, the one that was wanted longest ago goes */
};

/* The maker must outlive it. */
struct stock *stock_new(const struct stock_maker *maker);

/* Waits for an item that is being made. Accepts NULL. */
void stock_free(struct stock *stock);

/*
 * Keeps count items under the key, for as long as the path source leads to the file or directory
 * that it does now. Takes the recipe, which must be as good as any earlier one for the same two.
 */
void stock_want(struct stock *stock, const char *key, const char *source, size_t count,
		void *recipe);

/* The newest item, or NULL. With waits, also one that is done within seconds. */
void *stock_take(struct stock *stock, const char *key, bool waits);

#endif
