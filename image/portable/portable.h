/*
 * Portable checkpoints: a sandbox's image and one checkpoint in an object store (docs/formats.md).
 * Each export is a manifest with a label, and all those in one store share one pool of parts. The
 * store's folders "manifests", "parts", "sending" and "collecting" are ours; others are free.
 *
 * A label is up to PORTABLE_LABEL_MAX letters, digits and "._-", and starts with a letter or digit.
 * All calls block. Any number of threads, processes and hosts may use one store at once.
 */
#ifndef ESQ_IMAGE_PORTABLE_PORTABLE_H
#define ESQ_IMAGE_PORTABLE_PORTABLE_H

#include "image/portable/objects.h"
#include "util/json.h"
#include "util/text.h"

#define PORTABLE_LABEL_MAX 200
#define PORTABLE_MANIFESTS "manifests" /* objects_list gives the labels, as they are */

/* The tag of an imported checkpoint. */
#define PORTABLE_TAG "imported"

/* An exported machine has this key, with what portable_origin gave on the host where it ran. */
#define PORTABLE_ORIGIN "exportedOn"
struct short_text portable_origin(void);

bool portable_check_label(const char *label, struct err *err);

struct portable_totals {
	uint64_t parts; /* that the manifest names */
	uint64_t moved_parts, moved_bytes; /* sent or fetched by this call, as compressed */
};

struct portable_export {
	const char *label; /* a manifest that has it already is replaced, in one step */
	const char *home; /* a sandbox's folder, or one that copy_checkpoint has filled */
	const char *tag; /* which nobody deletes meanwhile; NULL for the pinned image alone */
	bool disk_only; /* leaves out the memory, as happens anyway if the checkpoint has none */
	const cJSON *notes; /* the caller's own object, stored as it is; may be NULL */
};

/*
 * Sends the parts that the store lacks, and then the manifest. So after a failure the label means
 * what it did before, and a second call sends only the rest. Neither the spec nor the proxy's CA
 * is sent. totals may be NULL.
 */
bool portable_export(struct objects *objects, const struct portable_export *request,
		     struct portable_totals *totals, struct err *err);

/*
 * The manifest, checked, for the caller to free. Its "notes" are as untrusted as the store. Its
 * "machine" is the checkpoint's, or null if there is no memory. A missing label is ERR_NOT_FOUND.
 */
cJSON *portable_describe(struct objects *objects, const char *label, struct err *err);

struct portable_import {
	const char *label;
	const char *home; /* made if it is missing */
	bool disk_only; /* fetches no memory */
	bool keeps_download; /* as hard links, so that the next import to home skips the same files
			      */

	/* Paths, or NULL. One that has the content of a file of the image is linked in its place.
	 */
	const char *const *at_hand;
};

/*
 * Gives home a pinned image and, if the export has one, the checkpoint PORTABLE_TAG and a disk that
 * is at it. That is what copy_checkpoint and create_from_checkpoint (sandbox/fork.h) start from,
 * and with a spec it is a sandbox's folder. Other files in home are left alone.
 *
 * The store is not trusted. The image's id is made from its content, so it is the same for each
 * import of that image, and never that of another. After a failure, what has arrived stays in home
 * and a second call fetches only the rest. One call at a time may use a home.
 *
 * Returns what portable_describe does. totals may be NULL.
 */
cJSON *portable_import(struct objects *objects, const struct portable_import *request,
		       struct portable_totals *totals, struct err *err);

/* Removes the manifest, and leaves its parts to portable_collect. A missing one is success. */
bool portable_remove(struct objects *objects, const char *label, struct err *err);

/*
 * Deletes the parts that no manifest names, and that no export in progress has sent or counts on.
 * An export that was killed keeps its parts for a day. If a manifest cannot be read, nothing is
 * deleted. It deletes for half a minute at most, and leaves the rest to the next call. deleted may
 * be NULL.
 */
bool portable_collect(struct objects *objects, uint64_t *deleted, struct err *err);

#endif
