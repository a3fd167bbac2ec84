/* Which sandboxes a list is to show, and in what order. No I/O. */
#ifndef ESQ_SERVE_GATEWAY_LIST_FILTER_H
#define ESQ_SERVE_GATEWAY_LIST_FILTER_H

#include "serve/gateway/records.h"

#define LIST_PAGE_MAX 100

/* It borrows from the query. */
struct list_filter {
	struct strlist metadata; /* keys and values in turn */
	bool running, paused, oldest_first;
	const char *template, *after; /* or NULL; after is a place, as from list_place */
	int64_t started_after;
	uint64_t limit;
};

/* Fills a zeroed filter, which must be released even after a failure. */
bool list_filter_read(struct list_filter *filter, const struct strlist *query, struct err *err);
void list_filter_release(struct list_filter *filter);
#define auto_list_filter_release list_filter_release

bool list_filter_admits(const struct list_filter *filter, const struct sandbox_record *record,
			bool runs);

/* A text that sorts as the list does, and ends with the id. The caller frees it. */
char *list_place(const struct list_filter *filter, const struct sandbox_record *record);

#endif
