/*
 * An object store: a local folder, or a prefix in an S3 bucket. A key is a relative path of
 * letters, digits and "._-/", in which no part is empty or starts with a dot. Calls block, retry
 * what may be a passing fault, and may come from any number of threads at once.
 */
#ifndef ESQ_IMAGE_PORTABLE_OBJECTS_H
#define ESQ_IMAGE_PORTABLE_OBJECTS_H

#include "util/buf.h"
#include "util/err.h"

struct objects;

/*
 * location is a path, or s3://BUCKET[/PREFIX]. For S3 it reads AWS_ACCESS_KEY_ID,
 * AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_REGION (or AWS_DEFAULT_REGION) and
 * AWS_ENDPOINT_URL_S3 (or AWS_ENDPOINT_URL), and nothing else. It sends and creates nothing.
 */
struct objects *objects_open(const char *location, struct err *err);

/* The same for a server that speaks S3 and takes the bucket's name, a secret, as its only proof. */
struct objects *objects_open_relay(const char *endpoint, const char *bucket, struct err *err);

void objects_close(struct objects *objects);
DEFINE_AUTO(objects_close, struct objects *)

/* For messages. It holds no secret. */
const char *objects_location(const struct objects *objects);

/* The object appears, or replaces the old one, whole and durably or not at all. */
bool objects_put(struct objects *objects, const char *key, const void *data, size_t len,
		 struct err *err);

/* Appends it to out. A missing object is ERR_NOT_FOUND, and a larger one ERR_INVALID. */
bool objects_get(struct objects *objects, const char *key, size_t max_bytes, struct buf *out,
		 struct err *err);

bool objects_has(struct objects *objects, const char *key, bool *has, struct err *err);

/* A missing object is success. */
bool objects_delete(struct objects *objects, const char *key, struct err *err);

struct object_info {
	const char *name; /* within the folder; valid during the call */
	uint64_t bytes;
	int64_t modified; /* seconds since 1970, by the store's clock */
};

/* Returning false, with err filled, ends the listing as a failure. It may call the store. */
typedef bool objects_visit_fn(const struct object_info *object, void *context, struct err *err);

/* Visits each object whose key is FOLDER/NAME, with no slash in NAME. A missing folder has none. */
bool objects_list(struct objects *objects, const char *folder, objects_visit_fn *visit,
		  void *context, struct err *err);

#endif
