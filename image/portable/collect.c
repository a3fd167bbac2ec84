#include "image/portable/collect.h"

#include <poll.h>
#include <sodium.h>

#include "image/portable/manifest.h"
#include "image/portable/parts.h"
#include "util/clock.h"
#include "util/report.h"
#include "util/text.h"

#define SENDING "sending"
#define COLLECTING "collecting"

/* Each side stops well before the other takes it for dead. */
#define EXPORT_SECONDS (12 * 3600)
#define CLAIM_SECONDS (24 * 3600)
#define DELETING_SECONDS 30
#define COLLECTOR_SECONDS 180

/* An object's time may be that at which its upload began. */
#define UPLOAD_SECONDS (12 * 3600)

#define WAIT_MS 250

/* A server could list names without end. These are up to 8 TiB of parts. */
#define MAX_LISTED_PARTS ((size_t)4 << 20)

/* Only the wall clock runs while the host sleeps, and only the other cannot be set back. */
static int64_t age_of(const struct notice *notice)
{
	return MAX((now_ms() - notice->began_ms) / 1000, time(NULL) - notice->began_wall);
}

static bool store_notice(struct notice *notice, const struct strlist *names, struct err *err)
{
	AUTO(free) char *key = xasprintf("%s/%s", notice->folder, notice->name);
	AUTO(free) char *text = strlist_join(names, "\n");

	notice->began_ms = now_ms();
	notice->began_wall = time(NULL);
	return objects_put(notice->objects, key, text, strlen(text), err);
}

static bool note_time(const struct object_info *object, void *context, struct err *err)
{
	struct notice *notice = context;

	(void)err;
	if (streq(object->name, notice->name))
		notice->stored_at = object->modified;
	return true;
}

static bool post_notice(struct notice *notice, const struct strlist *names, struct err *err)
{
	unsigned char random[sizeof(notice->name) / 2];

	randombytes_buf(random, sizeof(random));
	sodium_bin2hex(notice->name, sizeof(notice->name), random, sizeof(random));
	if (!store_notice(notice, names, err) ||
	    !objects_list(notice->objects, notice->folder, note_time, notice, err))
		return false;
	return notice->stored_at ||
	       err_set(err, ERR_FAILED, "%s does not list what was just stored in it",
		       objects_location(notice->objects));
}

void notice_withdraw(const struct notice *notice)
{
	AUTO(free) char *key = xasprintf("%s/%s", notice->folder, notice->name);

	objects_delete(notice->objects, key, &(struct err){ 0 });
}

/* A search of the other side's notices and the manifests, for parts that concern this side. */
struct search {
	const struct notice *own;
	const struct strlist *parts; /* sorted */
	bool *named; /* for each of them */
	const char *folder;
	int64_t lifetime;
	int64_t since; /* older manifests are passed over */
};

static int compare_names(const void *name, const void *item)
{
	return strcmp(name, *(char *const *)item);
}

static void mark_part(struct search *search, const char *name)
{
	const struct strlist *parts = search->parts;
	char **found = parts->count ? bsearch(name, parts->items, parts->count,
					      sizeof(*parts->items), compare_names)
				    : NULL;

	if (found)
		search->named[found - parts->items] = true;
}

static bool pass_if_gone(const struct err *failure, struct err *err)
{
	if (failure->kind != ERR_NOT_FOUND)
		*err = *failure;
	return failure->kind == ERR_NOT_FOUND;
}

static bool search_notice(const struct object_info *object, void *context, struct err *err)
{
	struct search *search = context;
	const struct notice *own = search->own;
	AUTO(free) char *key = xasprintf("%s/%s", search->folder, object->name);
	AUTO(buf_release) struct buf text = { 0 };
	struct err failure = { 0 };

	if (strlen(object->name) != strlen(own->name) ||
	    object->name[strspn(object->name, "0123456789abcdef")])
		return true;
	if (own->stored_at + (now_ms() - own->began_ms) / 1000 - object->modified >
	    search->lifetime) {
		objects_delete(own->objects, key, &failure);
		return true;
	}
	if (!objects_get(own->objects, key, MANIFEST_MAX_BYTES, &text, &failure))
		return pass_if_gone(&failure, err);
	for (char *rest = text.data; rest;)
		mark_part(search, strsep(&rest, "\n"));
	return true;
}

static bool search_notices(struct search *search, const char *folder, int64_t lifetime,
			   struct err *err)
{
	search->folder = folder;
	search->lifetime = lifetime;
	return objects_list(search->own->objects, folder, search_notice, search, err);
}

bool claim_parts(struct notice *claim, struct objects *objects, const struct strlist *names,
		 struct err *err)
{
	*claim = (struct notice){ objects, SENDING };
	if (!post_notice(claim, names, err))
		return false;
	for (int waits = 0;; waits++) {
		AUTO(free) bool *doomed = xcalloc(names->count + 1, sizeof(*doomed));

		if (!search_notices(&(struct search){ claim, names, doomed }, COLLECTING,
				    COLLECTOR_SECONDS, err))
			return false;
		if (!memchr(doomed, true, names->count))
			return true;
		if (age_of(claim) > 2 * (int64_t)COLLECTOR_SECONDS)
			return err_set(err, ERR_BUSY,
				       "%s has a notice in " COLLECTING "/ that does not expire",
				       objects_location(objects));
		if (!waits)
			report_note("waiting for another esq that is removing old parts from %s",
				    objects_location(objects));
		poll(NULL, 0, WAIT_MS);
	}
}

bool claim_still_holds(const struct notice *claim, struct err *err)
{
	if (age_of(claim) <= EXPORT_SECONDS)
		return true;
	err_set(err, ERR_TIMEOUT, "the export took more than %d hours", EXPORT_SECONDS / 3600);
	return err_hint(err, "run it again, which sends only the rest");
}

static bool search_manifest(const struct object_info *object, void *context, struct err *err)
{
	struct search *search = context;
	AUTO(strlist_release) struct strlist names = { 0 };
	struct err failure = { 0 };

	if (object->modified < search->since)
		return true;

	AUTO(cJSON_Delete) cJSON *manifest =
		portable_describe(search->own->objects, object->name, &failure);

	manifest_add_parts(manifest, &names);
	for (size_t i = 0; i < names.count; i++)
		mark_part(search, names.items[i]);
	return manifest || pass_if_gone(&failure, err);
}

/* The claims come first, since an export withdraws its own only once its manifest is there. */
static bool keep_unnamed(const struct notice *own, struct strlist *parts, int64_t since,
			 struct err *err)
{
	AUTO(free) bool *named = xcalloc(parts->count + 1, sizeof(*named));
	struct search search = { own, parts, named, .since = since };
	struct strlist unnamed = { 0 };

	if (!search_notices(&search, SENDING, CLAIM_SECONDS, err) ||
	    !objects_list(own->objects, PORTABLE_MANIFESTS, search_manifest, &search, err))
		return false;
	for (size_t i = 0; i < parts->count && unnamed.count < MANIFEST_MAX_PARTS; i++)
		if (!named[i])
			strlist_add(&unnamed, parts->items[i]);
	strlist_release(parts);
	*parts = unnamed;
	return true;
}

static bool add_part(const struct object_info *object, void *context, struct err *err)
{
	struct strlist *names = context;

	(void)err;
	if (sha256_is_valid(object->name) && names->count < MAX_LISTED_PARTS)
		strlist_add(names, object->name);
	return true;
}

static bool collect(struct notice *own, uint64_t *deleted, struct err *err)
{
	AUTO(strlist_release) struct strlist parts = { 0 };

	/* The first search only removes what dead collectors left. */
	if (!search_notices(&(struct search){ own, &parts }, COLLECTING, COLLECTOR_SECONDS, err) ||
	    !objects_list(own->objects, PARTS_FOLDER, add_part, &parts, err))
		return false;
	strlist_sort_unique(&parts);
	if (!keep_unnamed(own, &parts, INT64_MIN, err))
		return false;
	if (parts.count && !(store_notice(own, &parts, err) &&
			     keep_unnamed(own, &parts, own->stored_at - UPLOAD_SECONDS, err)))
		return false;
	for (; *deleted < parts.count && age_of(own) < DELETING_SECONDS; ++*deleted) {
		AUTO(free) char *key = part_key(parts.items[*deleted]);

		if (!objects_delete(own->objects, key, err))
			return false;
	}
	return true;
}

bool portable_collect(struct objects *objects, uint64_t *deleted, struct err *err)
{
	struct notice own = { objects, COLLECTING };
	uint64_t count = 0;

	/* It names no part yet, and tells the time by the store's clock. */
	bool collected =
		post_notice(&own, &(struct strlist){ 0 }, err) && collect(&own, &count, err);

	notice_withdraw(&own);
	if (deleted)
		*deleted = count;
	return collected;
}
