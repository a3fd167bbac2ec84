/*
 * The templates and snapshots of one API key, in a folder of that key's (docs/formats.md). A tag
 * means the last build that it was given to and that is ready, so a build that ends changes no
 * record. Where gateways share documents, the record is one, and holds the builds' outcomes.
 */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_STORED_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_STORED_H

#include "serve/gateway/templates/build_dir.h"
#include "serve/gateway/templates/names.h"

#define TEMPLATES_MAX 1000
#define TEMPLATES_MAX_BYTES (128 * (uint64_t)GIB)
#define TEMPLATE_TAGS_MAX 100
#define TEMPLATE_BUILDS_MAX 250
#define TEMPLATE_SPARE_BUILDS 20 /* that have no tag, and are kept for their logs */

/* Zero is empty. */
struct stored {
	char *dir;
	cJSON *record;
	const char *id, *name; /* in the record. A snapshot may have no name */
	cJSON *builds, *tags; /* likewise, the oldest first */
};

/* The key's folder, which the caller frees. */
char *stored_folder(const char *key);

/* Hold the result for any change. It blocks, and is -1 on failure. */
int stored_lock(const char *folder, struct err *err);

/* By its name or id. A missing one is ERR_NOT_FOUND. */
bool stored_open(struct stored *stored, const char *folder, const char *name, struct err *err);

/* The same for a list, where a copy that is a moment old will do. */
bool stored_peek(struct stored *stored, const char *folder, const char *name);

bool stored_list(const char *folder, struct strlist *ids, struct err *err);
void stored_release(struct stored *stored);
#define auto_stored_release stored_release

/* These return parts of the record, or NULL. */
cJSON *stored_build(const struct stored *stored, const char *build_id);
cJSON *stored_tag(const struct stored *stored, const char *tag);

/* The ready build of that tag or id. */
const cJSON *stored_resolve(const struct stored *stored, const char *tag, struct err *err);

/* Whether an item of stored->tags is what its tag means. */
bool stored_tag_counts(const struct stored *stored, const cJSON *item);

/* As build_status. */
enum build_status stored_status(const struct stored *stored, const char *build_id, cJSON **outcome);

/* The caller frees these. The second is a template's name among serve/gateway/documents.h's. */
char *stored_build_dir(const struct stored *stored, const char *build_id);
char *stored_document(const char *dir);

/* Counts a new sandbox, and tells of those so far. *last_at is 0 if there were none. */
void stored_count_use(const struct stored *stored);
int64_t stored_uses(const struct stored *stored, int64_t *last_at);

/* The rest needs the lock. */

/*
 * Opens or makes the template, with a NULL name a nameless one, and adds a waiting build with the
 * fields of details, which it takes. Returns the build's id, which the caller frees.
 */
char *stored_add_build(struct stored *stored, const char *folder, const char *name,
		       const struct strlist *tags, cJSON *details, struct err *err);

bool stored_add_tags(struct stored *stored, const char *build_id, const struct strlist *tags,
		     struct err *err);
bool stored_remove_tags(struct stored *stored, const struct strlist *tags, struct err *err);
bool stored_save(const struct stored *stored, struct err *err);
bool stored_remove(const struct stored *stored, struct err *err);

/* Removes all that no tag can mean any more, and what a killed process left. */
void stored_tidy(const char *folder, const char *id);
void stored_tidy_document(const char *document);

/* The same for each template. Returns the size of the rest. */
uint64_t stored_tidy_all(const char *folder);

/* For the fields of these records. The number is 0 if it is missing. */
static inline const char *text_at(const cJSON *object, const char *key)
{
	return json_string(json_get(object, key));
}

#endif
