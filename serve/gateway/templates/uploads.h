/* The archives that a key has uploaded for COPY steps. The SDK names each by a hash of its own. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_UPLOADS_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_UPLOADS_H

#include "serve/gateway/templates/recipe.h"

#define UPLOAD_MAX_BYTES (2 * (uint64_t)GIB)
#define UPLOADS_MAX_BYTES (8 * (uint64_t)GIB) /* of a key; the least recently used go */
#define UPLOADS_MAX 10000
#define UNPACKED_MAX_BYTES (8 * (uint64_t)GIB) /* of all the archives of a build */
#define UNPACKED_MAX_FILES 500000

/* folder is the key's, and each hash is a valid one. Asking counts as a use. */
bool upload_exists(const char *folder, const char *hash);

/* The caller frees it. */
char *upload_path(const char *folder, const char *hash);

/* Freeing one that is not finished leaves nothing behind. */
struct upload *upload_begin(const char *folder, const char *hash, struct err *err);
bool upload_write(struct upload *upload, const void *data, size_t len, struct err *err);
bool upload_finish(struct upload *upload, struct err *err);
void upload_free(void *context);

/* Removes what a killed gateway left. No upload may be running. */
void uploads_sweep(const char *folder);

/* Gives a build's work folder links of its own to the archives that its valid steps name. */
bool uploads_reserve(const char *folder, const cJSON *steps, const char *work, struct err *err);

/* Unpacks those into the context, as template_recipe_add expects them. */
bool uploads_unpack(const cJSON *steps, const char *work, const char *context,
		    struct upload_shape *shapes, struct err *err);

#endif
