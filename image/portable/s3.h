/* The S3 half of image/portable/objects.h, whose contracts hold here too. */
#ifndef ESQ_IMAGE_PORTABLE_S3_H
#define ESQ_IMAGE_PORTABLE_S3_H

#include "image/portable/objects.h"

#define S3_SCHEME "s3://"
#define S3_RELAY_NAME "the store"

struct s3;

struct s3 *s3_open(const char *location, struct err *err);
struct s3 *s3_open_relay(const char *endpoint, const char *bucket, struct err *err);
void s3_close(struct s3 *s3);
DEFINE_AUTO(s3_close, struct s3 *)

struct s3_request {
	const char *method;
	const char *key; /* NULL for the bucket itself */
	const char *query; /* encoded, and sorted by name; may be NULL */
	const void *body;
	size_t body_len;
	struct buf *reply; /* appended to; may be NULL */
	size_t max_reply;
};

/* A missing object is ERR_NOT_FOUND. A DELETE is over within 80 s, with all its tries. */
bool s3_send(struct s3 *s3, const struct s3_request *request, struct err *err);

bool s3_list(struct s3 *s3, const char *folder, objects_visit_fn *visit, void *context,
	     struct err *err);

#endif
