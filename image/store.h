/* Where esq keeps its files, and how an entry appears there whole or not at all. */
#ifndef ESQ_IMAGE_STORE_H
#define ESQ_IMAGE_STORE_H

#include "image/arch.h"
#include "util/json.h"
#include "util/strlist.h"

/* NULL for any field means its default. The strings are borrowed. */
struct store_options {
	const char *cache_dir;
	const char *index_url;
	const char *wheel_dir;
	const char *base_version; /* of Quicksand's image, unless a save names its own */
	const char *arch;
	const char *quicksand_index;
	const char *const *sha256; /* [IMAGE=]HASH, of wheels */
	const char *const *parents; /* IMAGE@VERSION, below one of Quicksand's overlays */
};

struct store {
	char *cache; /* absolute; holds only what can be rebuilt */
	char *state; /* absolute; holds user data */
	char *index_url;
	char *wheel_dir; /* NULL unless wheels come from a folder */
	char *base_version; /* NULL for the one that esq knows */
	const struct arch *arch; /* NULL unless the user asked for one */
	char *quicksand_index; /* has the wheels that are too large for PyPI */
	struct strlist sha256, parents;
	const char *own_choice; /* borrowed; see store_choosing */
	const struct pull_terms *pull_terms; /* borrowed; NULL for the user's (image/oci/oci.h) */
};

/* Works out the paths. Creates nothing. */
bool store_open(struct store *store, const struct store_options *options, struct err *err);
void store_close(struct store *store);
#define auto_store_close store_close

/* The CPU to find or make an image for, where nothing else says which. */
static inline const struct arch *store_arch(const struct store *store)
{
	return store->arch ? store->arch : arch_host();
}

/* A borrowed copy in which esq picked that image's name, so that no file or save answers to it. */
static inline struct store store_choosing(const struct store *store, const char *name)
{
	struct store borrowed = *store;

	borrowed.own_choice = name;
	return borrowed;
}

/* Fills staging, an empty directory. */
typedef bool store_build_fn(const char *staging, void *context, struct err *err);

/*
 * Makes sure that the directory `entry` exists and returns a descriptor that keeps it in use, so
 * that store_remove refuses it; -1 on failure. Records the time of use.
 *
 * If it is missing, one process at a time calls build, syncs the result and renames it into place;
 * the others wait and then find it there. What a killed builder left beside it, for this entry or
 * another, is swept by the next call. With a NULL build, a missing entry is ERR_NOT_FOUND.
 */
int store_ensure(const char *entry, store_build_fn *build, void *context, struct err *err);

/* Keeps a directory in use as store_ensure does, but changes nothing in or beside it. */
int store_lock_shared(const char *entry, struct err *err);

/*
 * Builds an entry anew and swaps it with the old one, if any, in one step. An old one that is in
 * use is ERR_CONFLICT.
 */
bool store_replace(const char *entry, store_build_fn *build, void *context, struct err *err);

/* The same for a broken entry of a cache: also one in use, and in two steps where need be. */
bool store_renew(const char *entry, store_build_fn *build, void *context, struct err *err);

/* ERR_CONFLICT if the entry is in use just now. */
bool store_check_unused(const char *entry, struct err *err);

/* Removes an entry in one step. One in use is ERR_CONFLICT, unless force is set. */
bool store_remove(const char *entry, bool force, struct err *err);

/* For a builder: copies a file to a new name, keeping its holes. */
bool store_copy_file(const char *from, const char *to, struct err *err);

/* The same for a file that never changes, by a hard link where that is possible. */
bool store_share_file(const char *from, const char *to, struct err *err);

/* The paths of the entries in a directory, sorted. */
bool store_list(const char *dir, struct strlist *entries, struct err *err);

/* When store_ensure last returned the entry, in seconds since 1970. */
int64_t store_last_use(const char *entry);

/* Removes what killed builders and removers left in a directory. Returns the bytes freed. */
uint64_t store_sweep(const char *dir);

/* Whether "version" is from 1 to newest. A later one is ERR_FAILED, lest it pass for damage. */
bool store_check_version(const cJSON *record, const char *shown, int newest, struct err *err);
/* Reads a JSON object of ours, and checks that. The caller frees it. */
cJSON *store_read_record(const char *dir, const char *name, int newest, struct err *err);

/* In the state folder: copies of projects' policies, each named by its content. */
#define STORE_POLICIES "policies"

/* A path in the state folder, for the caller to free. */
char *store_state_path(const char *name, struct err *err);

#endif
