/* The XML that S3 answers with, which is not trusted. */
#ifndef ESQ_IMAGE_PORTABLE_S3_REPLY_H
#define ESQ_IMAGE_PORTABLE_S3_REPLY_H

#include "image/portable/objects.h"

/*
 * Reads one page of ListObjectsV2, and visits the objects whose key is prefix and a plain name.
 * *next gets the token for the following page, which the caller frees, or NULL after the last.
 */
bool s3_read_listing(const char *xml, const char *prefix, objects_visit_fn *visit, void *context,
		     char **next, struct err *err);

/* An error's code, such as NoSuchKey, or "". Its other texts may quote a secret. Free it. */
char *s3_error_code(const char *xml);

/* Whether that may be one part of an object's key. */
bool object_name_is_plain(const char *name);

#endif
