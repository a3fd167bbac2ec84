/* A list of owned strings, usable as an argv or an environment. Needs only libc. Zero is empty. */
#ifndef ESQ_UTIL_STRLIST_H
#define ESQ_UTIL_STRLIST_H

#include "util/mem.h"

struct strlist {
	char **items; /* NULL until first used; then items[count] is NULL */
	size_t count;
	size_t capacity;
};

void strlist_add(struct strlist *list, const char *text);
void strlist_add_owned(struct strlist *list, char *text);
void strlist_printf(struct strlist *list, const char *format, ...) PRINTF(2, 3);

/* Adds each string up to the NULL. Accepts NULL. */
void strlist_add_all(struct strlist *list, const char *const *texts);
#define STRINGS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The items and a final NULL, also for an unused list. Valid until the list changes. */
const char *const *strlist_vector(const struct strlist *list);

bool strlist_contains(const struct strlist *list, const char *text);
void strlist_remove(struct strlist *list, size_t index);
void strlist_remove_text(struct strlist *list, const char *text);
void strlist_sort_unique(struct strlist *list);

/* A quicker strlist_contains, for after strlist_sort_unique. */
bool strlist_contains_sorted(const struct strlist *list, const char *text);
char *strlist_join(const struct strlist *list, const char *separator);

/* For lists of NAME=VALUE: replace or add an assignment, and look one up (NULL if unset). */
void strlist_put_env(struct strlist *list, const char *assignment);
const char *strlist_get_env(const struct strlist *list, const char *name);

void strlist_release(struct strlist *list);
#define auto_strlist_release strlist_release

#endif
