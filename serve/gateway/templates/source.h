/* What a template's name leads to: a build or a snapshot of the key's, esq's own, or an image. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_SOURCE_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_SOURCE_H

#include "image/image.h"
#include "serve/gateway/templates/stored.h"

/* Its files stay until it is closed. */
struct template_source {
	struct template_name name;
	struct stored stored; /* empty unless it is the key's */
	struct image *image;

	/* Both are NULL for an imported image. A shared template has only the outcome. */
	char *home; /* the build's content */
	cJSON *outcome;
};

/* key may be NULL, for esq's own alone. in_builder is as in builtin.h. */
struct template_source *template_source_open(const char *key, const char *text, bool in_builder,
					     struct err *err);
void template_source_close(struct template_source *source);
DEFINE_AUTO(template_source_close, struct template_source *)

/* The image that the operator has imported under the name in text, or NULL. Never a path. */
struct image *template_image_open(const char *text, struct err *err);

#endif
