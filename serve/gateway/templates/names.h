/* How callers spell a template: NAME or NAME:TAG, where a name may have one slash. No I/O. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_NAMES_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_NAMES_H

#include "util/err.h"

#define TEMPLATE_NAME_MAX 128
#define DEFAULT_TAG "default"

/* Both are in lower case. */
struct template_name {
	char name[TEMPLATE_NAME_MAX + 1];
	char tag[TEMPLATE_NAME_MAX + 1]; /* empty if none was given */
};

bool template_name_parse(const char *text, struct template_name *out, struct err *err);

/* Sets only the tag. */
bool template_tag_parse(const char *text, struct template_name *out, struct err *err);

static inline const char *template_tag(const struct template_name *name)
{
	return *name->tag ? name->tag : DEFAULT_TAG;
}

#endif
