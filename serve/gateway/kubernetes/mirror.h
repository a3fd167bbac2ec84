/*
 * A copy in memory of some objects of one kind. A watch feeds it, and so do the replies to this
 * process's own calls, in any order. It keeps only a summary of each. No I/O; any thread may call.
 */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_MIRROR_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_MIRROR_H

#include "util/json.h"

#define WATCH_EVENT_MAX (4 * MIB)

typedef void summarize_fn(const cJSON *object, struct buf *summary);

struct mirror *mirror_new(summarize_fn *summarize);
void mirror_free(struct mirror *mirror);

/* The resourceVersion of an object or a list; 0 if it has none. */
uint64_t object_version(const cJSON *object);

/* An object from a reply. It is dropped if the copy knows better. */
void mirror_note(struct mirror *mirror, const cJSON *object);

/* Hides an object that is known to be gone, unless the copy has a later version by now. */
void mirror_forget(struct mirror *mirror, const char *name, uint64_t version);

/* Takes the pages of a list in turn. After the last, what none of them had is dropped. */
void mirror_take_page(struct mirror *mirror, const cJSON *page, bool is_first, bool is_last);

/* Takes a watch's whole lines out of in. False at an error or at nonsense: list anew then. */
bool mirror_take_events(struct mirror *mirror, struct buf *in);

/* The version from which a watch has to go on. */
uint64_t mirror_position(struct mirror *mirror);

/* The size of all summaries. */
uint64_t mirror_bytes(const struct mirror *mirror);

/* Appends the summary, unless that is NULL, and returns the version. 0 if there is no such object.
 */
uint64_t mirror_get(struct mirror *mirror, const char *name, struct buf *summary);

/* In the order of their names, and under the lock. What visit changes lasts until the next version.
 */
void mirror_visit(struct mirror *mirror, const char *prefix,
		  void (*visit)(const char *name, void *summary, void *context), void *context);

/* Blocks until that object's version is another, or the deadline has passed, which gives false. */
bool mirror_await(struct mirror *mirror, const char *name, uint64_t version, int64_t deadline);

/* Adds the names of those that have changed, or whose reminder is due, since the last call. */
void mirror_take_due(struct mirror *mirror, int64_t now, struct strlist *names);
void mirror_remind(struct mirror *mirror, const char *name, int64_t at);

#endif
